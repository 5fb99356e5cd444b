"""The Transformer's layers, built from saved weights. Each declares its parts; `core.wiring` orders them."""

from typing import TypeAlias, cast

import numpy as np

from padless.core import protocols as p
from padless.core import settings as s
from padless.core import wiring
from padless.core.layouts import MaskOrLayout, as_layout
from padless.kernels import residual
from padless.numpy.attention import Attend
from padless.numpy.parts import Linear, Norm, Sinusoids, Table, no_dropout
from padless.numpy.weights import Weights

Mask: TypeAlias = MaskOrLayout[np.ndarray]

# It gives a `Sum` in place of an array, which only ever reaches a `Norm` or this function again.
ADD = cast("p.Add[np.ndarray]", residual.add)


class TokenEmbedding:
    def __init__(self, weights: Weights, settings: s.EmbeddingSettings) -> None:
        self.settings, width = settings, settings.d_model
        self.tokens = Table(weights.of("tokens"), settings.vocab_size, width)
        self.positions: Sinusoids | Table | None = None
        if settings.positions == "sinusoidal":
            self.positions = Sinusoids(width)
        elif settings.positions == "learned" and settings.max_length:
            self.positions = Table(weights.of("positions"), settings.max_length, width)
        self.types = Table(weights.of("types"), settings.token_types, width) if settings.token_types else None
        self.norm = Norm(weights.of("norm"), settings) if settings.normed else None
        self.dropout = no_dropout

    def __call__(
        self, ids: np.ndarray, positions: np.ndarray | None = None, types: np.ndarray | None = None
    ) -> np.ndarray:
        return wiring.embed(self, ids, np.arange(len(ids)) if positions is None else positions, types)


class MultiHeadAttention:
    def __init__(self, weights: Weights, settings: s.AttentionSettings) -> None:
        width = settings.d_model
        self.query = Linear(weights.of("query"), width, width)
        self.key = Linear(weights.of("key"), width, width)
        self.value = Linear(weights.of("value"), width, width)
        self.attend = Attend(settings.description, weights.precision)
        self.out = Linear(weights.of("out"), width, width)

    def __call__(
        self, query: np.ndarray, key: np.ndarray | None = None, *, mask: Mask, causal: bool = False
    ) -> np.ndarray:
        return wiring.attention(self, query, key, None, as_layout(mask), causal)


class FeedForward:
    def __init__(self, weights: Weights, settings: s.FeedForwardSettings) -> None:
        d_model, d_ff = settings.d_model, settings.d_ff
        self.expand = Linear(weights.of("expand"), d_model, d_ff, settings.activation)
        self.gate = Linear(weights.of("gate"), d_model, d_ff) if settings.gated else None
        self.contract = Linear(weights.of("contract"), d_ff, d_model)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return wiring.feed_forward(self, x)


class Layer:
    """What the layers of an encoder and of a decoder both have."""

    def __init__(self, weights: Weights, settings: s.EncoderLayerSettings) -> None:
        self.settings = settings
        self.attention = MultiHeadAttention(
            weights.of("attention"), s.AttentionSettings(**settings.attention())
        )
        self.attention_norm = Norm(weights.of("attention_norm"), settings)
        self.feed_forward = FeedForward(weights.of("feed_forward"), settings)
        self.feed_forward_norm = Norm(weights.of("feed_forward_norm"), settings)
        self.add = ADD


class EncoderLayer(Layer):
    def __call__(self, x: np.ndarray, *, mask: Mask) -> np.ndarray:
        return wiring.encoder_layer(self, x, mask)


class DecoderLayer(Layer):
    def __init__(self, weights: Weights, settings: s.DecoderLayerSettings) -> None:
        super().__init__(weights, settings)
        self.cross_attention = self.cross_attention_norm = None
        if settings.cross_attention:
            cross = s.AttentionSettings(**settings.attention(cross=True))
            self.cross_attention = MultiHeadAttention(weights.of("cross_attention"), cross)
            self.cross_attention_norm = Norm(weights.of("cross_attention_norm"), settings)

    def __call__(
        self, x: np.ndarray, memory: np.ndarray | None, *, target_mask: Mask, memory_mask: Mask
    ) -> np.ndarray:
        return wiring.decoder_layer(self, x, memory, target_mask, memory_mask)


class Encoder:
    def __init__(self, weights: Weights, settings: s.EncoderSettings) -> None:
        self.layers = [EncoderLayer(weights.of(f"layers.{i}"), settings) for i in range(settings.num_layers)]
        self.final_norm = Norm(weights.of("final_norm"), settings) if settings.norm_first else None

    def __call__(self, x: np.ndarray, *, mask: Mask) -> np.ndarray:
        return wiring.encoder(self, x, mask)


class Decoder:
    def __init__(self, weights: Weights, settings: s.DecoderSettings) -> None:
        self.layers = [DecoderLayer(weights.of(f"layers.{i}"), settings) for i in range(settings.num_layers)]
        self.final_norm = Norm(weights.of("final_norm"), settings) if settings.norm_first else None

    def __call__(
        self, x: np.ndarray, memory: np.ndarray | None, *, target_mask: Mask, memory_mask: Mask
    ) -> np.ndarray:
        return wiring.decoder(self, x, memory, target_mask, memory_mask)
