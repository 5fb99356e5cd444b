"""How a token's vector is shared out among attention heads."""

from padless.model.ops import Ops, T
from padless.model.positions import rotate


def split_heads(ops: Ops[T], x: T, num_heads: int) -> T:
    """(..., length, width) to (..., heads, length, head width)."""
    heads = ops.reshape(x, (*ops.shape(x)[:-1], num_heads, x.shape[-1] // num_heads))
    return ops.swapaxes(heads, -2, -3)


def merge_heads(ops: Ops[T], heads: T) -> T:
    """(..., heads, length, head width) to (..., length, width)."""
    x = ops.swapaxes(heads, -2, -3)
    return ops.reshape(x, (*ops.shape(x)[:-2], x.shape[-2] * x.shape[-1]))


def rotate_heads(ops: Ops[T], x: T, positions: T, num_heads: int) -> T:
    """Give each head of (..., length, width) its rotary encoding. `positions` is (length,)."""
    return merge_heads(ops, rotate(ops, split_heads(ops, x, num_heads), positions))
