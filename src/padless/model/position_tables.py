"""Position encodings as tables to look up in, for the kernels. `positions` has the formulas."""

from functools import lru_cache

import numpy as np

from padless.model.attention import AttentionDescription
from padless.model.ops import NUMPY
from padless.model.positions import rotate, sinusoids


def table_length(positions: np.ndarray) -> int:
    """One of a few lengths, so that tables are seldom made."""
    last = max(positions.tolist(), default=0) if len(positions) < 32 else int(positions.max())  # the quicker
    return 2 ** max(8, last.bit_length())


def look_up_sinusoids(positions: np.ndarray, d_model: int) -> np.ndarray:
    try:
        return _sinusoids(256, d_model).take(positions, 0)
    except IndexError:  # finding the largest position first would take longer than a short look-up
        return _sinusoids(table_length(positions), d_model).take(positions, 0)


@lru_cache(8)
def _sinusoids(length: int, d_model: int) -> np.ndarray:
    return sinusoids(NUMPY, np.arange(length, dtype=np.float32), d_model)


@lru_cache(8)
def turns(length: int, description: AttentionDescription) -> np.ndarray:
    """For each position, what each column of a head takes from itself, and then from its partner."""
    is_second = np.arange(description.head_width) % 2 == 1
    positions = np.arange(length, dtype=np.float32)
    from_first, from_second = (
        rotate(NUMPY, np.tile(columns.astype(np.float32), (length, 1)), positions)
        for columns in (~is_second, is_second)
    )
    return np.hstack(
        [np.where(is_second, from_second, from_first), np.where(is_second, from_first, from_second)]
    )
