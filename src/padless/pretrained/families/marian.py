"""Marian, and so OPUS-MT: BART's layers, with fixed positions and a SentencePiece model for each side."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from padless.checkpoint import damaged
from padless.errors import PadlessError
from padless.model.ops import NUMPY
from padless.model.positions import sinusoids
from padless.pretrained.config import Size
from padless.pretrained.families import bart
from padless.pretrained.files import Files
from padless.pretrained.generation import Natural
from padless.pretrained.keys import Json, unsupported
from padless.pretrained.plan import Plan, Weights
from padless.pretrained.tokenizer_config import FILE, Token, TokenizerConfig, read_tokenizer_config
from padless.pretrained.tokenizer_file import TokenizerFile
from padless.pretrained.vocabularies import Vocabulary

NOT_A_PIECE = -1e4  # the score of a token that only the other language is cut into
NEVER = -1e4  # the bias of a token that is not to be written
NORMAL_PIECE = UNIGRAM = 1  # as SentencePiece numbers its kinds of piece and of model
USUAL_TOKENS = {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}


class Config(bart.Config, kw_only=True):
    vocab_size: Size = 58101
    decoder_start_token_id: Natural = 58100


def plan(files: Files, theirs: Json) -> Plan:
    config, options = bart.read_config(files, theirs, Config), read_tokenizer_config(files)
    if (kind := options.tokenizer_class or config.tokenizer_class) not in (None, "MarianTokenizer"):
        raise unsupported(f"{files.name}/{FILE}", "tokenizer_class", kind)
    source, target = (_tokenizer(files, side, options, config.vocab_size) for side in ("source", "target"))
    roles = options.roles(USUAL_TOKENS)
    padding, end = source.id_of(roles["pad_token"]), source.id_of(roles["eos_token"])
    vocabulary = Vocabulary(file=source, target_file=target, padding_id=padding, start_id=padding, end_id=end)
    marian = bart.body(files, theirs, config, vocabulary)
    marian.task["sentence_rules"] = options.source_lang or "en"
    marian.edits += [bart.output_bias("embedding"), partial(_add_positions, config)]
    # It starts its output with the padding token, which padless would mask. A copy of it starts instead.
    marian.edits.append(partial(_copy_token, vocabulary.start_id))
    vocabulary.start_id, marian.settings["vocab_size"] = config.vocab_size, config.vocab_size + 1
    return marian


def _add_positions(config: bart.Config, ours: Weights, theirs: Mapping[str, np.ndarray]) -> None:
    """Its sinusoids have all the sines first."""
    table = sinusoids(NUMPY, np.arange(config.max_position_embeddings, dtype=np.float64), config.d_model)
    ours["embedding.positions.weight"] = np.hstack([table[:, 0::2], table[:, 1::2]]).astype(np.float32)


def _copy_token(token: int, ours: Weights, theirs: Mapping[str, np.ndarray]) -> None:
    table = ours["embedding.tokens.weight"]
    ours["embedding.tokens.weight"] = np.vstack([table, table[token : token + 1]])
    ours["embedding.tokens.bias"] = np.append(ours["embedding.tokens.bias"], np.float32(NEVER))


def _tokenizer(files: Files, side: str, options: TokenizerConfig, vocab_size: int) -> TokenizerFile:
    """One vocabulary numbers the pieces of two SentencePiece models."""
    path, roles = files.need(f"{side}.spm"), options.roles(USUAL_TOKENS)
    ids = files.parse("vocab.json", dict[str, int])
    try:
        backend = _unigram(path.read_bytes(), ids, roles)
    except Exception as error:  # the libraries raise nothing narrower
        raise damaged(f"{files.name}'s tokenizer", error) from None
    file = TokenizerFile(backend.to_str().encode(), files.name)
    file.add_tokens(options.added_tokens(roles))
    if file.size > vocab_size:
        raise PadlessError(
            f"{files.name}'s tokenizer has {file.size} tokens, but the model only {vocab_size}"
        )
    if not options.split_special_tokens:
        file.read_in_texts(lambda token: token.content not in roles.values())
    spare = [f"<unused {number}>" for number in range(file.size, vocab_size)]
    file.add_tokens([Token(content=name, special=True, normalized=False) for name in [*spare, "<start>"]])
    if options.clean_up_tokenization_spaces:
        file.clean_up_spaces()
    return file


def _unigram(model: bytes, ids: dict[str, int], roles: dict[str, str]) -> Tokenizer:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    pieces = ModelProto.FromString(model)
    if pieces.trainer_spec.model_type != UNIGRAM or sorted(ids.values()) != list(range(len(ids))):
        raise ValueError("it is not a numbered list of SentencePiece unigrams")
    scores = {piece.piece: piece.score for piece in pieces.pieces if piece.type == NORMAL_PIECE}
    tokens, end = sorted(ids, key=ids.__getitem__), roles["eos_token"]
    scored = [(token, scores.get(token, NOT_A_PIECE)) for token in tokens]
    backend = Tokenizer(models.Unigram(scored, ids[roles["unk_token"]]))
    table = pieces.normalizer_spec.precompiled_charsmap
    spaces = [normalizers.Strip(), normalizers.Replace(Regex(" {2,}"), " ")]
    backend.normalizer = normalizers.Sequence([normalizers.Precompiled(table), *spaces] if table else spaces)
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    backend.post_processor = processors.TemplateProcessing(["$A", end], ["$A", "$B", end], [(end, ids[end])])
    languages = [token for token in tokens if token.startswith(">>") and token.endswith("<<")]
    backend.add_tokens([AddedToken(token, rstrip=True, normalized=False) for token in languages])
    return backend
