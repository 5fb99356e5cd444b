"""BERT, and so MiniLM, E5 and BGE."""

from collections.abc import Mapping

import numpy as np

from padless.pretrained import encoders
from padless.pretrained.config import FILE, CommonConfig, Rate, Size, activation
from padless.pretrained.files import Files
from padless.pretrained.keys import Json, names
from padless.pretrained.plan import Plan, Weights, attention, layers
from padless.pretrained.vocabularies import Vocabulary, read_vocabulary


class Config(CommonConfig, kw_only=True):
    vocab_size: Size = 30522
    hidden_size: Size = 768
    intermediate_size: Size = 3072
    num_attention_heads: Size = 12
    num_hidden_layers: Size = 12
    max_position_embeddings: Size = 512
    type_vocab_size: Size = 2
    hidden_act: str = "gelu"
    hidden_dropout_prob: Rate = 0.1
    layer_norm_eps: float = 1e-12


# From Google's first code and from TinyBERT's, and never read by transformers.
KEYS = encoders.KEYS.plus(names("directionality pooler_* embedding_size emb_size cell pre_trained structure"))
EMBEDDING = {
    "embedding.tokens": "embeddings.word_embeddings",
    "embedding.positions": "embeddings.position_embeddings",
    "embedding.norm": "embeddings.LayerNorm",
}
LAYER = {
    **attention("attention", "attention", "self.query", "self.key", "self.value", "output.dense"),
    "attention_norm": "attention.output.LayerNorm",
    "feed_forward.expand": "intermediate.dense",
    "feed_forward.contract": "output.dense",
    "feed_forward_norm": "output.LayerNorm",
}
PARTS = {
    **EMBEDDING,
    "embedding.types": "embeddings.token_type_embeddings",
    **layers("encoder", "encoder.layer", LAYER),
}
CLASSIFIER = encoders.Classifier(pooler="pooler.dense", activation="tanh", head="classifier")


def plan(files: Files, theirs: Json) -> Plan:
    config = KEYS.read(theirs, Config, f"{files.name}/{FILE}")
    vocabulary = read_vocabulary(files, config.tokenizer_class or "BertTokenizer", config.vocab_size)
    return encoders.with_task(body(config, vocabulary, "bert.", files.name), files, config, CLASSIFIER)


def body(config: Config, vocabulary: Vocabulary, prefix: str, name: str) -> Plan:
    settings = {
        "vocab_size": config.vocab_size,
        "padding_id": vocabulary.padding_id,
        "d_model": config.hidden_size,
        "d_ff": config.intermediate_size,
        "num_heads": config.num_attention_heads,
        "encoder_layers": config.num_hidden_layers,
        "activation": activation(config.hidden_act, "hidden_act", name),
        "dropout": config.hidden_dropout_prob,
        "norm_epsilon": config.layer_norm_eps,
        "token_types": config.type_vocab_size,
        "positions": "learned",
        "max_length": config.max_position_embeddings,
        "scaled": False,
        "normed": True,
    }
    bert = Plan(kind="TextEncoder", settings=settings, vocabulary=vocabulary, prefix=prefix, parts=PARTS)
    if not vocabulary.gives_types:
        bert.edits.append(_make_types_alike)
    return bert


def _make_types_alike(ours: Weights, theirs: Mapping[str, np.ndarray]) -> None:
    """Where the tokenizer gives no token types, `transformers` takes every token to be of the first."""
    table = ours["embedding.types.weight"]
    ours["embedding.types.weight"] = np.repeat(table[:1], len(table), axis=0)
