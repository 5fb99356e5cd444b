"""The arithmetic of attention. `masks` explains masks."""

from typing import Any

import keras
from keras import ops

from padless.keras.base import Part
from padless.keras.dropout import survivors
from padless.keras.masks import checked
from padless.keras.tensors import LONGEST_AT_ONCE, Tensor, at_least_float32
from padless.keras.unpadded import Unpadded
from padless.model.attention import AttentionDescription
from padless.model.checks import check_batched
from padless.model.heads import merge_heads, split_heads
from padless.model.layouts import Layout, PaddedLayout
from padless.model.positions import rotate
from padless.model.settings import check_rate

HIDDEN = -1e30  # added to scores in float32 or wider, where it leaves a weight of exactly zero
BLOCK = 128  # queries


def attention_weights(query: Tensor, key: Tensor, mask: Tensor = None, *, causal: bool = False) -> Tensor:
    """softmax(Q Kᵀ / √d): (batch, [heads,] queries, keys). A query with no key to see gets zeros."""
    weights, has_key = _softmax_of_scores(query, _without_filler(key, query, mask), mask, causal)
    return weights if has_key is None else weights * has_key


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor = None,
    *,
    causal: bool = False,
    dropout: float = 0.0,
    seed: keras.random.SeedGenerator | None = None,
) -> Tensor:
    """`attention_weights(query, key, mask) @ value` for (batch, [heads,] length, width) tensors.

    `seed` is for the dropout.
    """
    check_rate(dropout=dropout)
    key, value = _without_filler(key, query, mask), _without_filler(value, query, mask)
    return _mix(query, key, value, mask, causal, dropout, seed)


class Attend(Part):
    """Attention in every head, on queries, keys and values that are projected already. It has no weights."""

    def __init__(self, description: AttentionDescription, **arguments: Any) -> None:
        super().__init__(**arguments)
        description.require("Keras", implements=("dropout", "rotary"))
        self.description = description
        self.seed = keras.random.SeedGenerator() if description.dropout else None

    def call(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        *,
        layout: Layout,
        causal: bool,
        training: bool = False,
    ) -> Tensor:
        dropout = self.description.dropout if training else 0.0
        if isinstance(layout, Unpadded):
            query, key, value = (layout.to_heads(x) for x in (query, key, value))
            mixed = _mix(
                self._rotated(query), self._rotated(key), value, layout.mask, causal, dropout, self.seed
            )
            return layout.from_heads(mixed)
        if not isinstance(layout, PaddedLayout):
            raise layout.refused_by("Keras")
        check_batched(query)
        query, key, value = (split_heads(ops, x, self.description.num_heads) for x in (query, key, value))
        query, key = self._rotated(query), self._rotated(key)
        if layout.weights is not None:
            layout.weights.append(attention_weights(query, key, layout.mask, causal=causal))
        mixed = scaled_dot_product_attention(
            query, key, value, layout.mask, causal=causal, dropout=dropout, seed=self.seed
        )
        return merge_heads(ops, mixed)

    def _rotated(self, heads: Tensor) -> Tensor:
        if not self.description.rotary:
            return heads
        wide = at_least_float32(heads)
        positions = ops.cast(ops.arange(ops.shape(heads)[-2]), wide.dtype)
        return ops.cast(rotate(ops, wide, positions), heads.dtype)


def _without_filler(x: Tensor, query: Tensor, mask: Tensor) -> Tensor:
    """Zeros for the keys or values that no query sees. A weight of zero would not hide a NaN there."""
    if mask is None:
        return x
    is_seen = ops.any(_visible(query, x, mask, causal=False, first=0), -2)
    return ops.where(is_seen[..., None], x, 0)


def _mix(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    causal: bool,
    dropout: float,
    seed: keras.random.SeedGenerator | None,
) -> Tensor:
    if not dropout and (query.shape[-2] or 0) > LONGEST_AT_ONCE and (mask is None or len(mask.shape) == 2):
        query, key, value = map(ops.convert_to_tensor, (query, key, value))
        return _in_blocks(query, key, value, mask, causal)
    weights, has_key = _softmax_of_scores(query, key, mask, causal)
    if dropout:
        weights = weights * survivors(weights, dropout, seed)
    # The weights are the largest tensor by far, so all scaling waits for the result.
    scale = 1 / (1 - dropout)
    mixed = ops.matmul(weights, value)
    if has_key is not None:
        return mixed * (has_key * scale)
    return mixed * scale if dropout else mixed


def _in_blocks(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, causal: bool) -> Tensor:
    """A block of queries at a time, worked out again for the gradient, so that memory grows with length."""
    *leading, length, width = ops.shape(query)
    count = -(-length // BLOCK)
    filled = ops.pad(query, [*[(0, 0)] * len(leading), (0, count * BLOCK - length), (0, 0)])
    blocks = ops.moveaxis(ops.reshape(filled, (*leading, count, BLOCK, width)), -3, 0)

    def mix(numbered: tuple[Tensor, Tensor]) -> Tensor:
        def attend(block: Tensor, key: Tensor, value: Tensor) -> Tensor:
            # TensorFlow forgets the shapes when it works this out again, and complains.
            block, key = (ops.reshape(x, ops.shape(x)) for x in (block, key))
            first = ops.reshape(numbered[0], ()) * BLOCK
            weights, has_key = _softmax_of_scores(block, key, mask, causal, first)
            return ops.matmul(weights, value) * (1 if has_key is None else has_key)

        return keras.remat(attend)(numbered[1], key, value)

    mixed = ops.moveaxis(ops.map(mix, (ops.arange(count), blocks)), 0, -3)
    return ops.reshape(mixed, (*leading, count * BLOCK, value.shape[-1]))[..., :length, :]


def _softmax_of_scores(
    query: Tensor, key: Tensor, mask: Tensor, causal: bool, first: Tensor = 0
) -> tuple[Tensor, Tensor]:
    """The weights, and a factor that is 0 for a query with no key, whose weights mean nothing."""
    query, key = ops.convert_to_tensor(query), ops.convert_to_tensor(key)
    scores = at_least_float32(ops.einsum("...qd,...kd->...qk", query * query.shape[-1] ** -0.5, key))
    visible = _visible(query, key, mask, causal, first)
    if visible is not None:
        scores = scores + ops.cast(ops.logical_not(visible), scores.dtype) * HIDDEN
    has_key = None if mask is None else ops.cast(ops.any(visible, -1, keepdims=True), query.dtype)
    # Keras warns of a softmax over one key, which is how every decoding starts.
    weights = scores * 0 + 1 if scores.shape[-1] == 1 else ops.softmax(scores)
    return ops.cast(weights, query.dtype), has_key


def _visible(query: Tensor, key: Tensor, mask: Tensor, causal: bool, first: Tensor) -> Tensor:
    """The mask and the causal rule as one tensor that broadcasts against the scores, or None."""
    if mask is not None:
        mask = checked(ops.convert_to_tensor(mask), query, key)
        while len(mask.shape) < len(query.shape):
            mask = ops.expand_dims(mask, 1)
    if causal:
        earlier = first + ops.arange(ops.shape(query)[-2])[:, None] >= ops.arange(ops.shape(key)[-2])
        return earlier if mask is None else ops.logical_and(mask, earlier)
    return mask
