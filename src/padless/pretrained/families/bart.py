"""BART, to summarise or otherwise rewrite a text."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from msgspec import Meta

from padless.errors import PadlessError
from padless.pretrained import config as common
from padless.pretrained.config import FILE, CommonConfig, Rate, Size, activation
from padless.pretrained.files import Files
from padless.pretrained.generation import Natural, read_generation, translator_task
from padless.pretrained.keys import Json, names, with_aliases
from padless.pretrained.plan import Edit, Plan, Weights, attention, layers
from padless.pretrained.vocabularies import Vocabulary, read_vocabulary


class Config(CommonConfig, kw_only=True):
    vocab_size: Size = 50265
    d_model: Size = 1024
    encoder_layers: Size = 12
    decoder_layers: Size = 12
    encoder_ffn_dim: Size = 4096
    decoder_ffn_dim: Size = 4096
    encoder_attention_heads: Size = 16
    decoder_attention_heads: Size = 16
    max_position_embeddings: Annotated[int, Meta(gt=0, le=2**16)] = 1024
    activation_function: str = "gelu"
    dropout: Rate = 0.1
    scale_embedding: bool = False
    decoder_start_token_id: Natural = 2


ALIASES = {
    "hidden_size": "d_model",
    "num_attention_heads": "encoder_attention_heads",
    "num_hidden_layers": "encoder_layers",
}
KEYS = common.KEYS.plus(
    [
        *names("is_encoder_decoder add_cross_attention force_bos_token_to_be_generated decoder_vocab_size"),
        # From when one class served several families. The model_type now settles them.
        *names("add_bias_logits normalize_embedding static_position_embeddings extra_pos_embeddings"),
        *names("replacing_rate save_step student_*_layers"),  # of distillation
    ],
    only={
        "tie_word_embeddings": True,
        "share_encoder_decoder_embeddings": True,
        **dict.fromkeys(names("normalize_before add_final_layer_norm do_blenderbot_90_layernorm")),
    },
)
PROJECTIONS = "q_proj", "k_proj", "v_proj", "out_proj"
ENCODER_LAYER = {
    **attention("attention", "self_attn", *PROJECTIONS),
    "attention_norm": "self_attn_layer_norm",
    "feed_forward.expand": "fc1",
    "feed_forward.contract": "fc2",
    "feed_forward_norm": "final_layer_norm",
}
DECODER_LAYER = {
    **ENCODER_LAYER,
    **attention("cross_attention", "encoder_attn", *PROJECTIONS),
    "cross_attention_norm": "encoder_attn_layer_norm",
}
PARTS = {
    "embedding.tokens": "shared",
    **layers("encoder", "encoder.layers", ENCODER_LAYER),
    **layers("decoder", "decoder.layers", DECODER_LAYER),
}
EMBEDDINGS = {
    "embedding.positions": "encoder.embed_positions",
    "embedding.norm": "encoder.layernorm_embedding",
    "target_embedding.tokens": "shared",
    "target_embedding.positions": "decoder.embed_positions",
    "target_embedding.norm": "decoder.layernorm_embedding",
}


def plan(files: Files, theirs: Json) -> Plan:
    config = read_config(files, theirs, Config)
    usual = config.tokenizer_class or "BartTokenizer"
    bart = body(files, theirs, config, read_vocabulary(files, usual, config.vocab_size, writes=True))
    bart.settings |= {"normed": True, "share_embeddings": False}
    bart.parts = PARTS | EMBEDDINGS
    bart.skip_positions(2)
    bart.edits.append(output_bias("target_embedding"))
    return bart


def read_config(files: Files, theirs: Json, kind: type[Config]) -> Config:
    config = KEYS.read(with_aliases(theirs, ALIASES), kind, f"{files.name}/{FILE}")
    for size in "ffn_dim", "attention_heads":
        if getattr(config, f"encoder_{size}") != getattr(config, f"decoder_{size}"):
            raise PadlessError(f"{files.name}'s encoder and decoder differ in {size}, which padless's cannot")
    if config.head not in ("", "ConditionalGeneration"):
        raise PadlessError(
            f"{files.name} is a {config.architectures[0]}, with a head of its own. padless opens this family "
            "only to generate text."
        )
    return config


def body(files: Files, theirs: Json, config: Config, vocabulary: Vocabulary) -> Plan:
    """What Marian shares."""
    settings = {
        "vocab_size": config.vocab_size,
        "padding_id": vocabulary.padding_id,
        "d_model": config.d_model,
        "d_ff": config.encoder_ffn_dim,
        "num_heads": config.encoder_attention_heads,
        "encoder_layers": config.encoder_layers,
        "decoder_layers": config.decoder_layers,
        "activation": activation(config.activation_function, "activation_function", files.name),
        "dropout": config.dropout,
        "positions": "learned",
        "max_length": config.max_position_embeddings,
        "scaled": config.scale_embedding,
        "output_bias": True,
    }
    wishes = read_generation(files, theirs)
    if wishes.decoder_start_token_id is None:
        wishes.decoder_start_token_id = config.decoder_start_token_id
    vocabulary.start_id = wishes.decoder_start_token_id
    task = translator_task(wishes, settings, vocabulary.end_id, files.name)
    return Plan(
        kind="Transformer", settings=settings, vocabulary=vocabulary, prefix="model.", parts=PARTS, task=task
    )


def output_bias(embedding: str) -> Edit:
    def edit(ours: Weights, theirs: Mapping[str, np.ndarray]) -> None:
        none = np.zeros(len(ours[f"{embedding}.tokens.weight"]))
        ours[f"{embedding}.tokens.bias"] = theirs.get("final_logits_bias", none).astype(np.float32).ravel()

    return edit
