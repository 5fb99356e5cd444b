"""RoBERTa: BERT's layers, with another head and another way of counting positions."""

from padless.pretrained import encoders
from padless.pretrained.config import FILE, Size
from padless.pretrained.families import bert
from padless.pretrained.files import Files
from padless.pretrained.keys import Json, unsupported
from padless.pretrained.plan import Plan
from padless.pretrained.vocabularies import Vocabulary, read_vocabulary


class Config(bert.Config, kw_only=True):
    vocab_size: Size = 50265
    pad_token_id: int = 1


CLASSIFIER = encoders.Classifier(pooler="classifier.dense", activation="tanh", head="classifier.out_proj")


def plan(files: Files, theirs: Json, usual_tokenizer: str = "RobertaTokenizer") -> Plan:
    config = bert.KEYS.read(theirs, Config, where := f"{files.name}/{FILE}")
    vocabulary = read_vocabulary(files, config.tokenizer_class or usual_tokenizer, config.vocab_size)
    body = bert.body(config, vocabulary, "roberta.", files.name)
    first = _first_position(config.pad_token_id, vocabulary, where)
    body.settings["max_length"] -= first
    body.skip_positions(first)
    return encoders.with_task(body, files, config, CLASSIFIER)


def _first_position(pad_token_id: int, vocabulary: Vocabulary, where: str) -> int:
    """A token with the config's padding id takes that very position, and the others count on from it."""
    if pad_token_id == vocabulary.start_id != vocabulary.end_id:
        return pad_token_id
    if pad_token_id not in vocabulary.unused_ids:  # its position would depend on the token
        raise unsupported(where, "pad_token_id", pad_token_id)
    return pad_token_id + 1
