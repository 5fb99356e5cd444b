"""Position encodings from tables, which `core.positions` fills."""

from functools import lru_cache
from typing import Any

import numpy as np

from padless.core.heads import rotate_heads
from padless.core.ops import NUMPY
from padless.core.positions import sinusoids
from padless.kernels.compiler import kernel
from padless.kernels.vectors import LANES, load, multiply_add, store, swap_pairs


def look_up_sinusoids(positions: np.ndarray, d_model: int) -> np.ndarray:
    return _sinusoids(_table_length(positions.max()), d_model).take(positions, 0)


def rotate(x: np.ndarray, positions: np.ndarray, num_heads: int, out: np.ndarray, back: bool = False) -> None:
    """Rotary encoding of packed rows; `out` may be x. Turning `back` is also its backward pass."""
    length = _table_length(0)
    while not _rotate(x, positions, _turns(length, x.shape[1], num_heads), back, out):
        length = _table_length(positions.max())  # seldom needed, and slow beside the kernel


def _table_length(last_position: Any) -> int:
    return 2 ** max(8, int(last_position).bit_length())


@lru_cache(8)
def _sinusoids(length: int, d_model: int) -> np.ndarray:
    return sinusoids(NUMPY, np.arange(length, dtype=np.float32), d_model)


@lru_cache(8)
def _turns(length: int, d_model: int, num_heads: int) -> np.ndarray:
    """For each position, what each column takes from itself, and then what it takes from its partner."""
    odd = np.arange(d_model) % 2 == 1
    from_even, from_odd = (
        rotate_heads(
            NUMPY, np.tile(np.float32(columns), (length, 1)), np.arange(length, dtype=np.float32), num_heads
        )
        for columns in (~odd, odd)
    )
    return np.hstack([np.where(odd, from_odd, from_even), np.where(odd, from_even, from_odd)])


@kernel
def _rotate(x: np.ndarray, positions: np.ndarray, turns: np.ndarray, back: bool, out: np.ndarray) -> bool:
    """Does nothing, and says so, if the table is too short."""
    width, sign = x.shape[1], -1.0 if back else 1.0
    for position in positions:
        if position >= len(turns):
            return False
    for row in range(len(x)):
        for c in range(0, width, LANES):
            n = width - c
            own, other = load(turns, positions[row], c, n), load(turns, positions[row], width + c, n)
            columns = load(x, row, c, n)
            store(out, row, c, n, multiply_add(columns, own, swap_pairs(columns) * other * sign))
    return True
