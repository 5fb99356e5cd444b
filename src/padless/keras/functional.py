"""The arithmetic of attention and positions, as functions. `masks` explains masks."""

from typing import Any

import keras
from keras import ops

from padless.core.ops import Tensor
from padless.core.positions import sinusoids
from padless.core.settings import check_rate
from padless.keras.dropout import survivors
from padless.keras.masks import checked

HIDDEN = -1e30  # added to scores in float32 or wider, where it leaves a weight of exactly zero
LONGEST_AT_ONCE, BLOCK = 1024, 128  # queries


def attention_weights(query: Tensor, key: Tensor, mask: Tensor = None, *, causal: bool = False) -> Tensor:
    """softmax(Q Kᵀ / √d): (batch, [heads,] queries, keys). A query with no key to see gets zeros."""
    weights, has_key = _softmax_of_scores(query, key, mask, causal)
    return weights if has_key is None else weights * has_key


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor = None,
    *,
    causal: bool = False,
    dropout: float = 0.0,
    seed: Any = None,
) -> Tensor:
    """`attention_weights(query, key, mask) @ value` for (batch, [heads,] length, width) tensors.

    `seed` is a `keras.random.SeedGenerator` for the dropout.
    """
    check_rate(dropout=dropout)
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


def sinusoidal_positions(length: int, d_model: int) -> Tensor:
    """The paper's position table, (length, d_model)."""
    return sinusoids(ops, ops.arange(length, dtype="float32"), d_model)


def at_least_float32(x: Tensor) -> Tensor:
    return x if keras.backend.standardize_dtype(x.dtype) == "float64" else ops.cast(x, "float32")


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
    query: Tensor, key: Tensor, mask: Tensor, causal: bool, first: Any = 0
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


def _visible(query: Tensor, key: Tensor, mask: Tensor, causal: bool, first: Any) -> Tensor:
    """The mask and the causal rule as one tensor that broadcasts against the scores, or None."""
    if mask is not None:
        mask = checked(ops.convert_to_tensor(mask), query, key)
        while len(mask.shape) < len(query.shape):
            mask = ops.expand_dims(mask, 1)
    if causal:
        earlier = first + ops.arange(ops.shape(query)[-2])[:, None] >= ops.arange(ops.shape(key)[-2])
        return earlier if mask is None else ops.logical_and(mask, earlier)
    return mask
