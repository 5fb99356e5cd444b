"""The Transformer as native Keras layers."""

try:
    import keras  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"padless.keras needs its extra ({error}). In padless's folder: pip install '.[keras]'",
        name=error.name,
    ) from None

from padless.keras.attention import attention_weights, scaled_dot_product_attention
from padless.keras.layers import (
    Decoder,
    DecoderLayer,
    Encoder,
    EncoderLayer,
    FeedForward,
    MultiHeadAttention,
    TokenEmbedding,
)
from padless.keras.parts import sinusoidal_positions
from padless.keras.saving import load, save
from padless.keras.series_encoder import SeriesEncoder
from padless.keras.text_encoder import TextEncoder
from padless.keras.transformer import Transformer

__all__ = [
    "Decoder",
    "DecoderLayer",
    "Encoder",
    "EncoderLayer",
    "FeedForward",
    "MultiHeadAttention",
    "SeriesEncoder",
    "TextEncoder",
    "TokenEmbedding",
    "Transformer",
    "attention_weights",
    "load",
    "save",
    "scaled_dot_product_attention",
    "sinusoidal_positions",
]
