"""The Transformer's layers, built from saved weights. Each declares its parts; `model.wiring` orders them."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeAlias, cast

import numpy as np

from padless.kernels import residual
from padless.model import protocols as p
from padless.model import settings as s
from padless.model import wiring
from padless.model.layouts import Layout, MaskOrLayout, as_layout
from padless.numpy.attention import Attend
from padless.numpy.parts import Linear, Norm, Sinusoids, Table, no_dropout
from padless.numpy.placing import Arrays, Placed, Placer
from padless.numpy.recording import Recording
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
    def __init__(self, weights: Weights, settings: s.AttentionSettings, layer: int) -> None:
        width = settings.d_model
        self.query = Linear(weights.of("query"), width, width)
        self.key = Linear(weights.of("key"), width, width)
        self.value = Linear(weights.of("value"), width, width)
        self.attend = Attend(settings.description, layer)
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

    def __init__(self, weights: Weights, settings: s.EncoderLayerSettings, number: int) -> None:
        self.settings = settings
        self.attention = MultiHeadAttention(
            weights.of("attention"), s.AttentionSettings(**settings.attention()), number
        )
        self.attention_norm = Norm(weights.of("attention_norm"), settings)
        self.feed_forward = FeedForward(weights.of("feed_forward"), settings)
        self.feed_forward_norm = Norm(weights.of("feed_forward_norm"), settings)
        self.add = ADD


class EncoderLayer(Layer):
    def __call__(self, x: np.ndarray, *, mask: Mask) -> np.ndarray:
        return wiring.encoder_layer(self, x, mask)


class DecoderLayer(Layer):
    def __init__(self, weights: Weights, settings: s.DecoderLayerSettings, number: int) -> None:
        super().__init__(weights, settings, number)
        self.cross_attention = self.cross_attention_norm = None
        if settings.cross_attention:
            cross = s.AttentionSettings(**settings.attention(cross=True))
            self.cross_attention = MultiHeadAttention(weights.of("cross_attention"), cross, number)
            self.cross_attention_norm = Norm(weights.of("cross_attention_norm"), settings)

    def __call__(
        self, x: np.ndarray, memory: np.ndarray | None, *, target_mask: Mask, memory_mask: Mask
    ) -> np.ndarray:
        return wiring.decoder_layer(self, x, memory, target_mask, memory_mask)


class Stack:
    """The first call with each kind of layout is recorded, and later ones are replayed."""

    def __init__(self, weights: Weights, settings: s.EncoderSettings) -> None:
        self.final_norm = Norm(weights.of("final_norm"), settings) if settings.norm_first else None
        self.place = Placer(settings.num_layers, settings.d_model, settings.rotary, weights.precision)
        self.threads = weights.threads
        self.recordings: dict[object, Recording] = {}

    def run(
        self, wire: Callable[..., np.ndarray | None], inputs: Sequence[np.ndarray], layouts: Sequence[Placed]
    ) -> list[np.ndarray]:
        """`wire(self, *inputs, *layouts)`, in a list."""
        if layouts[0].weights is not None:  # they need real arrays
            return _listed(wire(self, *inputs, *layouts))
        arrays, key = [*inputs], [wire, len(inputs)]
        for layout in layouts:
            arrays += layout.arrays
            key.append(layout.case)
        if (recording := self.recordings.get(tuple(key))) is None:

            def on_placeholders(*given: np.ndarray) -> list[np.ndarray]:
                rest = iter(given[len(inputs) :])
                twins = [Placed(Arrays(*islice(rest, len(one.arrays))), one.case) for one in layouts]
                return _listed(wire(self, *given[: len(inputs)], *twins))

            recording = self.recordings[tuple(key)] = Recording.of(on_placeholders, arrays, self.threads)
        return recording(*arrays)


class Encoder(Stack):
    def __init__(self, weights: Weights, settings: s.EncoderSettings) -> None:
        super().__init__(weights, settings)
        self.layers = [
            EncoderLayer(weights.of(f"layers.{n}"), settings, n) for n in range(settings.num_layers)
        ]

    def __call__(self, x: np.ndarray, *, mask: Mask) -> np.ndarray:
        return self.run(wiring.encoder, [x], [self.place(mask, len(x), len(x))])[0]


class Decoder(Stack):
    def __init__(self, weights: Weights, settings: s.DecoderSettings) -> None:
        super().__init__(weights, settings)
        self.layers = [
            DecoderLayer(weights.of(f"layers.{n}"), settings, n) for n in range(settings.num_layers)
        ]
        self.place_memory = Placer(settings.num_layers, settings.d_model, False, weights.precision)

    def __call__(
        self, x: np.ndarray, memory: np.ndarray | None, *, target_mask: Mask, memory_mask: Mask
    ) -> np.ndarray:
        layouts = [self.place(target_mask, len(x), len(x))]
        if memory_mask is not None:
            layouts.append(self.place_memory(memory_mask))
        if memory is None:
            return self.run(_decoder_without_memory, [x], layouts)[0]
        return self.run(wiring.decoder, [x, memory], layouts)[0]

    def remember(self, memory: np.ndarray, cache: Layout) -> None:
        self.run(wiring.remember_memory, [memory], [self.place_memory(cache)])


def _decoder_without_memory(
    stack: Decoder, x: np.ndarray, own: Placed, cross: Placed | None = None
) -> np.ndarray:
    """Its keys and values are in the cache, or the model has no encoder."""
    return wiring.decoder(stack, x, None, own, cross)


def _listed(result: np.ndarray | None) -> list[np.ndarray]:
    return [] if result is None else [result]
