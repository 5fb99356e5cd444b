"""The part that mixes tokens, and so the only one that knows how they are laid out."""

from typing import Any

import keras
from keras import ops

from padless.core.errors import PadlessError
from padless.core.heads import merge_heads, split_heads
from padless.core.ops import Tensor
from padless.core.positions import rotate
from padless.core.settings import AttentionSettings
from padless.core.wiring import Mask, Watched
from padless.keras.base import Part
from padless.keras.functional import at_least_float32, attention_weights, scaled_dot_product_attention
from padless.keras.unpadded import Unpadded


class Attend(Part):
    """Attention in every head, on projected queries, keys and values. It has no weights."""

    def __init__(self, settings: AttentionSettings, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.settings = settings
        self.seed = keras.random.SeedGenerator() if settings.dropout else None

    def call(
        self, query: Tensor, key: Tensor, value: Tensor, *, mask: Mask, causal: bool, training: bool = False
    ) -> Tensor:
        if isinstance(mask, Unpadded):
            heads = [mask.to_heads(x) for x in (query, key, value)]
            return mask.from_heads(self._mix(heads, mask.mask, causal, training))
        if len(query.shape) != 3:
            raise PadlessError(f"expected inputs of shape (batch, length, width), got {tuple(query.shape)}")
        heads = [split_heads(ops, x, self.settings.num_heads) for x in (query, key, value)]
        return merge_heads(ops, self._mix(heads, mask, causal, training))

    def _mix(self, heads: list[Tensor], mask: Mask, causal: bool, training: bool) -> Tensor:
        query, key, value = self._rotated(heads[0]), self._rotated(heads[1]), heads[2]
        if isinstance(mask, Watched):
            mask.weights.append(attention_weights(query, key, mask.mask, causal=causal))
            mask = mask.mask
        dropout = self.settings.dropout if training else 0.0
        return scaled_dot_product_attention(
            query, key, value, mask, causal=causal, dropout=dropout, seed=self.seed
        )

    def _rotated(self, heads: Tensor) -> Tensor:
        if not self.settings.rotary:
            return heads
        wide = at_least_float32(heads)
        places = ops.cast(ops.arange(ops.shape(heads)[-2]), wide.dtype)
        return ops.cast(rotate(ops, wide, places), heads.dtype)
