"""Rotary positions, from a table of sines and cosines."""

import numpy as np

from padless.kernels.compiler import kernel
from padless.kernels.maths import share
from padless.kernels.vectors import LANES, load, multiply_add, store, swap_pairs


@kernel
def rotate(
    x: np.ndarray,
    positions: np.ndarray,
    turns: np.ndarray,
    by_halves: bool,
    direction: float,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """Turn each head of each row. `out` may be x, and a `direction` of -1 is the backward pass.

    A position's row of `turns` has what each column of a head takes from itself, and then what it takes from
    its partner. That is its neighbour, or `by_halves` the same column of the head's other half.
    """
    width = turns.shape[1] // 2
    half = width // 2
    for row in share(len(x), part, parts):
        position = positions[row]
        for head in range(0, x.shape[1], width):
            for c in range(0, half if by_halves else width, LANES):
                n = (half if by_halves else width) - c
                own, other = load(turns, position, c, n), load(turns, position, width + c, n) * direction
                first = load(x, row, head + c, n)
                second = load(x, row, head + half + c, n) if by_halves else swap_pairs(first)
                store(out, row, head + c, n, multiply_add(first, own, second * other))
                if by_halves:
                    store(out, row, head + half + c, n, second * own - first * other)
