"""Each family of checkpoints is a table: our names for its weights and settings, and theirs."""

from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Family:
    kind: str
    prefix: str  # before the names of all but the head's weights, in some checkpoints
    settings: dict[str, str]  # our setting: their key in config.json
    fixed: dict[str, Any]
    names: dict[str, str]  # our part: theirs. "#" is a layer's number
    classifier: dict[str, str] = field(default_factory=dict)  # the parts of the head for whole texts
    pooler: str = "tanh"  # and the activation between them
    unused_positions: int = 0  # at the top of the position table


def _layers(ours: str, theirs: str, parts: dict[str, str]) -> dict[str, str]:
    return {f"{ours}.layers.#.{our}": f"{theirs}.#.{their}" for our, their in parts.items()}


def _attention(ours: str, theirs: str, *names: str) -> dict[str, str]:
    parts = zip(("query", "key", "value", "out"), names, strict=True)
    return {f"{ours}.{our}": f"{theirs}.{their}" for our, their in parts}


_BERT_EMBEDDING = {
    "embedding.tokens": "embeddings.word_embeddings",
    "embedding.positions": "embeddings.position_embeddings",
    "embedding.norm": "embeddings.LayerNorm",
}
_BERT_LAYER = {
    **_attention("attention", "attention", "self.query", "self.key", "self.value", "output.dense"),
    "attention_norm": "attention.output.LayerNorm",
    "feed_forward.expand": "intermediate.dense",
    "feed_forward.contract": "output.dense",
    "feed_forward_norm": "output.LayerNorm",
}
BERT = Family(
    kind="TextEncoder",
    prefix="bert.",
    settings={
        "d_model": "hidden_size",
        "d_ff": "intermediate_size",
        "num_heads": "num_attention_heads",
        "encoder_layers": "num_hidden_layers",
        "activation": "hidden_act",
        "dropout": "hidden_dropout_prob",
        "norm_epsilon": "layer_norm_eps",
        "token_types": "type_vocab_size",
    },
    fixed={"scaled": False, "normed": True, "norm_epsilon": 1e-12},
    names={
        **_BERT_EMBEDDING,
        "embedding.types": "embeddings.token_type_embeddings",
        **_layers("encoder", "encoder.layer", _BERT_LAYER),
    },
    classifier={"pooler": "pooler.dense", "head": "classifier"},
)

ROBERTA = replace(
    BERT,
    prefix="roberta.",
    classifier={"pooler": "classifier.dense", "head": "classifier.out_proj"},
    unused_positions=2,
)

_DISTILBERT_LAYER = {
    **_attention("attention", "attention", "q_lin", "k_lin", "v_lin", "out_lin"),
    "attention_norm": "sa_layer_norm",
    "feed_forward.expand": "ffn.lin1",
    "feed_forward.contract": "ffn.lin2",
    "feed_forward_norm": "output_layer_norm",
}
DISTILBERT = replace(
    BERT,
    prefix="distilbert.",
    settings={
        "d_model": "dim",
        "d_ff": "hidden_dim",
        "num_heads": "n_heads",
        "encoder_layers": "n_layers",
        "activation": "activation",
        "dropout": "dropout",
    },
    names=_BERT_EMBEDDING | _layers("encoder", "transformer.layer", _DISTILBERT_LAYER),
    classifier={"pooler": "pre_classifier", "head": "classifier"},
    pooler="relu",
)

_PROJECTIONS = "q_proj", "k_proj", "v_proj", "out_proj"
_MARIAN_LAYER = {
    **_attention("attention", "self_attn", *_PROJECTIONS),
    "attention_norm": "self_attn_layer_norm",
    "feed_forward.expand": "fc1",
    "feed_forward.contract": "fc2",
    "feed_forward_norm": "final_layer_norm",
}
_MARIAN_CROSS = _attention("cross_attention", "encoder_attn", *_PROJECTIONS) | {
    "cross_attention_norm": "encoder_attn_layer_norm"
}
MARIAN = Family(
    kind="Transformer",
    prefix="model.",
    settings={
        "d_model": "d_model",
        "d_ff": "encoder_ffn_dim",
        "num_heads": "encoder_attention_heads",
        "encoder_layers": "encoder_layers",
        "decoder_layers": "decoder_layers",
        "activation": "activation_function",
        "dropout": "dropout",
        "scaled": "scale_embedding",
    },
    fixed={"scaled": False, "output_bias": True},
    names={
        "embedding.tokens": "shared",
        **_layers("encoder", "encoder.layers", _MARIAN_LAYER),
        **_layers("decoder", "decoder.layers", _MARIAN_LAYER | _MARIAN_CROSS),
    },
)

BART = replace(
    MARIAN,
    fixed=MARIAN.fixed | {"normed": True, "share_embeddings": False},
    names={
        **MARIAN.names,
        "embedding.positions": "encoder.embed_positions",
        "embedding.norm": "encoder.layernorm_embedding",
        "target_embedding.tokens": "shared",
        "target_embedding.positions": "decoder.embed_positions",
        "target_embedding.norm": "decoder.layernorm_embedding",
    },
    unused_positions=2,
)

FAMILIES = {
    "bert": BERT,
    "distilbert": DISTILBERT,
    "roberta": ROBERTA,
    "xlm-roberta": ROBERTA,
    "marian": MARIAN,
    "bart": BART,
}

# Settings that would change a model's arithmetic, with the only value that the tables above allow for.
ASSUMED = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "share_encoder_decoder_embeddings": True,
    "normalize_before": False,
    "add_final_layer_norm": False,
    "auto_map": None,
}
