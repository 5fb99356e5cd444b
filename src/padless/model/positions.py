"""Position encodings. `positions` is a float tensor of any shape; results add a last axis."""

from padless.model.ops import Ops, T


def angles(ops: Ops[T], positions: T, width: int) -> T:
    """One angle for each pair of columns, from a turn in 2π tokens to a turn in about 63,000."""
    rates = [10_000.0 ** (-column / width) for column in range(0, width, 2)]
    return positions[..., None] * ops.array(rates, positions.dtype)


def interleave(ops: Ops[T], even: T, odd: T) -> T:
    return ops.reshape(ops.stack([even, odd], -1), (*ops.shape(even)[:-1], 2 * even.shape[-1]))


def sinusoids(ops: Ops[T], positions: T, width: int) -> T:
    """The paper's encoding: sines in the even columns, cosines in the odd ones."""
    angle = angles(ops, positions, width)
    return interleave(ops, ops.sin(angle), ops.cos(angle))[..., :width]


def rotate(ops: Ops[T], heads: T, positions: T) -> T:
    """Rotary encoding: turn each pair of columns of (..., length, head width) by its position's angle."""
    angle = angles(ops, positions, heads.shape[-1])
    sin, cos = ops.sin(angle), ops.cos(angle)
    even, odd = heads[..., 0::2], heads[..., 1::2]
    return interleave(ops, even * cos - odd * sin, even * sin + odd * cos)
