"""The Transformer's layers as Keras layers. Each declares its parts; `model.wiring` orders them.

Tensors are (batch, length, d_model). `model.settings` lists the options, to which Keras adds `name`, `dtype`
and `trainable`. `masks` explains masks. Keras hands `training` down to the parts that drop out.
"""

from typing import Any

from keras import ops

from padless.keras.attention import Attend
from padless.keras.base import Block, has_only_our_parts, public
from padless.keras.dynamic import checked_places, sizes_may_vary
from padless.keras.masks import (
    Mask,
    is_tensor,
    onward_mask,
    watch,
    with_carried,
    without_filler,
    zero_padding,
)
from padless.keras.parts import Add, Dropout, Linear, Norm, Sinusoids, Table
from padless.keras.tensors import Tensor
from padless.keras.unpadded import Unpadded
from padless.model import settings as s
from padless.model import wiring
from padless.model.checks import check_for_each_id, check_width
from padless.model.layouts import as_layout


@public
class TokenEmbedding(Block):
    """Ids (batch, length) to vectors: embedded, scaled by √d_model, given positions, then dropout.

    The result carries a mask of the padding, which later layers honour.
    """

    kind = s.EmbeddingSettings

    def __init__(self, vocab_size: int, d_model: int, **options: Any) -> None:
        # A keras.Input is float unless told otherwise, and sixteen bits would round the ids in it.
        super().__init__(vocab_size=vocab_size, d_model=d_model, autocast=False, **options)

    def declare(self, settings: s.EmbeddingSettings) -> None:
        self.tokens = Table(settings.vocab_size, settings.d_model, **self.child("tokens"))
        self.positions: Sinusoids | Table | None = None
        if settings.positions == "sinusoidal":
            self.positions = Sinusoids(settings.d_model, **self.child("positions"))
        elif settings.positions == "learned" and settings.max_length:
            self.positions = Table(settings.max_length, settings.d_model, **self.child("positions"))
        self.types = None
        if settings.token_types:
            self.types = Table(settings.token_types, settings.d_model, **self.child("types"))
        self.norm = _norm(self, "norm") if settings.normed else None
        self.dropout = Dropout(settings.dropout, **self.child("dropout"))

    def call(
        self, ids: Tensor, positions: Tensor = None, types: Tensor = None, *, training: bool | None = None
    ) -> Tensor:
        if positions is None:
            places = checked_places(ops.shape(ids)[-1], self.settings.max_length)
            # They count from the first real token, so that padding on the left changes nothing.
            has_begun = ops.cumsum(ops.cast(self.compute_mask(ids), "int32"), -1) > 0
            positions = ops.minimum(ops.maximum(ops.cumsum(ops.cast(has_begun, "int32"), -1) - 1, 0), places)
        check_for_each_id(ids, positions=positions, types=types)
        types = None if types is None else ops.cast(types, "int32")
        return wiring.embed(self, ops.cast(ids, "int32"), ops.cast(positions, "int32"), types)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> Tensor:
        """True for real tokens, False for padding."""
        return ops.not_equal(inputs, -1 if self.settings.padding_id is None else self.settings.padding_id)


@public
class MultiHeadAttention(Block):
    """Self attention on `query` alone; cross attention with a `key`, which is also the default `value`."""

    kind = s.AttentionSettings

    def __init__(self, d_model: int, num_heads: int, **options: Any) -> None:
        super().__init__(d_model=d_model, num_heads=num_heads, **options)

    def declare(self, settings: s.AttentionSettings) -> None:
        width = settings.d_model
        self.query = Linear(width, width, **self.child("query"))
        self.key = Linear(width, width, **self.child("key"))
        self.value = Linear(width, width, **self.child("value"))
        self.attend = Attend(settings.description, **self.child("attend"))
        self.out = Linear(width, width, **self.child("out"))

    def call(
        self,
        query: Tensor,
        key: Tensor = None,
        value: Tensor = None,
        *,
        mask: Mask = None,
        causal: bool = False,
        training: bool | None = None,
    ) -> Tensor:
        mask = with_carried(mask, query, query if key is None else key)
        return wiring.attention(self, query, key, value, as_layout(mask), causal)

    def attention_weights(
        self, query: Tensor, key: Tensor = None, *, mask: Tensor = None, causal: bool = False
    ) -> Tensor:
        """(batch, heads, queries, keys)."""
        weights: list[Tensor] = []
        self(query, key, mask=watch(mask, query, query if key is None else key, weights), causal=causal)
        return weights[0]


@public
class FeedForward(Block):
    """Widens each token to `d_ff`, applies the activation, and narrows it again."""

    kind = s.FeedForwardSettings

    def __init__(self, d_model: int, d_ff: int, **options: Any) -> None:
        super().__init__(d_model=d_model, d_ff=d_ff, **options)

    def declare(self, settings: s.FeedForwardSettings) -> None:
        d_model, d_ff = settings.d_model, settings.d_ff
        self.expand = Linear(d_model, d_ff, settings.activation, **self.child("expand"))
        self.gate = Linear(d_model, d_ff, **self.child("gate")) if settings.gated else None
        self.contract = Linear(d_ff, d_model, **self.child("contract"))

    def call(self, x: Tensor) -> Tensor:
        return wiring.feed_forward(self, x)


@public
class EncoderLayer(Block):
    """Self attention, then feed-forward."""

    kind = s.EncoderLayerSettings

    def __init__(self, d_model: int, num_heads: int, d_ff: int, **options: Any) -> None:
        super().__init__(d_model=d_model, num_heads=num_heads, d_ff=d_ff, **options)

    def declare(self, settings: s.EncoderLayerSettings) -> None:
        self.attention = MultiHeadAttention(**settings.attention(), **self.child("attention"))
        self.attention_norm = _norm(self, "attention_norm")
        self.feed_forward = FeedForward(**settings.of(s.FeedForwardSettings), **self.child("feed_forward"))
        self.feed_forward_norm = _norm(self, "feed_forward_norm")
        self.add = Add(settings.dropout, **self.child("add"))

    def call(self, x: Tensor, *, mask: Mask = None, training: bool | None = None) -> Tensor:
        return wiring.encoder_layer(self, x, with_carried(mask, x, x))

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> Tensor:
        return onward_mask(inputs, previous_mask)

    def attention_weights(self, x: Tensor, mask: Tensor = None) -> Tensor:
        """(batch, heads, length, length)."""
        weights: list[Tensor] = []
        self(x, mask=watch(mask, x, x, weights))
        return weights[0]


@public
class DecoderLayer(Block):
    """Causal self attention, attention to the `memory` if there is one, then feed-forward."""

    kind = s.DecoderLayerSettings

    def __init__(self, d_model: int, num_heads: int, d_ff: int, **options: Any) -> None:
        super().__init__(d_model=d_model, num_heads=num_heads, d_ff=d_ff, **options)

    def declare(self, settings: s.DecoderLayerSettings) -> None:
        self.attention = MultiHeadAttention(**settings.attention(), **self.child("attention"))
        self.attention_norm = _norm(self, "attention_norm")
        self.cross_attention = self.cross_attention_norm = None
        if settings.cross_attention:
            cross = settings.attention(cross=True)
            self.cross_attention = MultiHeadAttention(**cross, **self.child("cross_attention"))
            self.cross_attention_norm = _norm(self, "cross_attention_norm")
        self.feed_forward = FeedForward(**settings.of(s.FeedForwardSettings), **self.child("feed_forward"))
        self.feed_forward_norm = _norm(self, "feed_forward_norm")
        self.add = Add(settings.dropout, **self.child("add"))

    def call(
        self,
        target: Tensor,
        memory: Tensor = None,
        *,
        target_mask: Mask = None,
        memory_mask: Mask = None,
        training: bool | None = None,
    ) -> Tensor:
        target_mask = with_carried(target_mask, target, target)
        return wiring.decoder_layer(self, target, memory, target_mask, memory_mask)

    def attention_weights(
        self, target: Tensor, memory: Tensor = None, target_mask: Tensor = None, memory_mask: Tensor = None
    ) -> tuple[Tensor, Tensor]:
        """The weights of self attention, and of cross attention if there is a memory."""
        own, cross = _decoder_weights(self, target, memory, target_mask, memory_mask)
        return own[0], None if memory is None else cross[0]


@public
class Encoder(Block):
    """A stack of encoder layers, each with weights of its own.

    Padding comes out as zeros, and costs no work if sizes may vary.
    """

    kind = s.EncoderSettings

    def __init__(self, num_layers: int, d_model: int, num_heads: int, d_ff: int, **options: Any) -> None:
        super().__init__(num_layers=num_layers, d_model=d_model, num_heads=num_heads, d_ff=d_ff, **options)

    def declare(self, settings: s.EncoderSettings) -> None:
        each = settings.of(s.EncoderLayerSettings)
        self.layers = [EncoderLayer(**each, **self.child(f"layer_{i}")) for i in range(settings.num_layers)]
        self.final_norm = _norm(self, "final_norm") if settings.norm_first else None

    def call(self, x: Tensor, *, mask: Mask = None, training: bool | None = None) -> Tensor:
        check_width(x, self.settings.d_model)
        real, mask = onward_mask(x, mask), with_carried(mask, x, x)
        x = without_filler(x, real, mask)
        has_padding = real is not None and is_tensor(mask) and len(mask.shape) == 2
        if has_padding and sizes_may_vary() and has_only_our_parts(self):
            unpadded = Unpadded(ops.broadcast_to(real, ops.shape(x)[:2]), self.settings.num_heads)
            y = unpadded.unpack(wiring.encoder(self, unpadded.pack(x), unpadded))
        else:
            y = wiring.encoder(self, x, mask)
        return zero_padding(y, real)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> Tensor:
        return onward_mask(inputs, previous_mask)

    def attention_weights(self, x: Tensor, mask: Tensor = None) -> list[Tensor]:
        """For each layer, (batch, heads, length, length)."""
        weights: list[Tensor] = []
        self(x, mask=watch(mask, x, x, weights))
        return weights


@public
class Decoder(Block):
    """A stack of decoder layers, always causal. With no `memory` it is a decoder-only model."""

    kind = s.DecoderSettings

    def __init__(self, num_layers: int, d_model: int, num_heads: int, d_ff: int, **options: Any) -> None:
        super().__init__(num_layers=num_layers, d_model=d_model, num_heads=num_heads, d_ff=d_ff, **options)

    def declare(self, settings: s.DecoderSettings) -> None:
        each = settings.of(s.DecoderLayerSettings)
        self.layers = [DecoderLayer(**each, **self.child(f"layer_{i}")) for i in range(settings.num_layers)]
        self.final_norm = _norm(self, "final_norm") if settings.norm_first else None

    def call(
        self,
        target: Tensor,
        memory: Tensor = None,
        *,
        target_mask: Mask = None,
        memory_mask: Mask = None,
        training: bool | None = None,
    ) -> Tensor:
        real, target_mask = onward_mask(target, target_mask), with_carried(target_mask, target, target)
        if memory is not None:
            real_memory, memory_mask = (
                onward_mask(memory, memory_mask),
                with_carried(memory_mask, target, memory),
            )
            memory = without_filler(memory, real_memory, memory_mask)
        y = wiring.decoder(self, without_filler(target, real, target_mask), memory, target_mask, memory_mask)
        return zero_padding(y, real)

    def attention_weights(
        self, target: Tensor, memory: Tensor = None, target_mask: Tensor = None, memory_mask: Tensor = None
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Each layer's weights of self attention, and of cross attention."""
        return _decoder_weights(self, target, memory, target_mask, memory_mask)


def _decoder_weights(
    decoder: Block, target: Tensor, memory: Tensor, target_mask: Tensor, memory_mask: Tensor
) -> tuple[list[Tensor], list[Tensor]]:
    own: list[Tensor] = []
    cross: list[Tensor] = []
    target_layout, memory_layout = (
        watch(target_mask, target, target, own),
        watch(memory_mask, target, memory, cross),
    )
    decoder(target, memory, target_mask=target_layout, memory_mask=memory_layout)
    return own, cross


def _norm(layer: Block, name: str) -> Norm:
    return Norm(layer.settings.d_model, layer.settings.norm_epsilon, **layer.child(name))
