"""The Transformer as native PyTorch modules."""

from padless.torch.attention import attention_weights, scaled_dot_product_attention
from padless.torch.layers import (
    Decoder,
    DecoderLayer,
    Encoder,
    EncoderLayer,
    FeedForward,
    MultiHeadAttention,
    TokenEmbedding,
)
from padless.torch.parts import sinusoidal_positions
from padless.torch.saving import load, save
from padless.torch.series_encoder import SeriesEncoder
from padless.torch.text_encoder import TextEncoder
from padless.torch.transformer import Transformer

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
