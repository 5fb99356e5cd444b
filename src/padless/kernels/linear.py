"""Matrix products in int8, int16, bfloat16 or float32, on rows that `quantise` has rounded.

Scales, bias and activation are applied while the sums are still in the nearest cache.
"""

from typing import NamedTuple

import numpy as np

from padless.kernels.compiler import helper, kernel
from padless.kernels.maths import FLOAT, NONE, activate, round_up, scratch, share, uninitialised
from padless.kernels.quantise import DTYPES, quantise, quantise_columns, stored_width
from padless.kernels.tiles import BLOCK, FETCHING_TILES, PANEL, TILE_ROWS, linear_tile, transpose
from padless.kernels.vectors import LANES, as_words, holds_integers, load, multiply_add, store, to_floats

GROUP = 4 * LANES  # outputs at a time: one panel or several
BLOCK_BYTES = 2**18  # of inputs at a time, so that they stay in the second-level cache
ROWS_PACKED_AT_ONCE = 16 * GROUP
ADD_TO_OUT = -1  # in place of an activation
full_tile, pair_tile, single_tile = linear_tile(TILE_ROWS), linear_tile(2), linear_tile(1)


class Quantised(NamedTuple):
    rows: np.ndarray
    scales: np.ndarray  # (rows, 1)


class Packed(NamedTuple):
    """Weights in the order that a product reads them. The outputs are filled up to whole groups."""

    panels: np.ndarray  # for each PANEL outputs, a row of words for each step along the inputs
    scales: np.ndarray
    bias: np.ndarray


def quantised(x: np.ndarray, precision: str, *, is_weight: bool = False, spare_rows: int = 0) -> Quantised:
    """x may be the transpose of a float32 array."""
    dtype = np.dtype(DTYPES[precision])
    stored = uninitialised(len(x) + spare_rows, stored_width(x.shape[1], dtype, is_weight), dtype)
    scales = np.zeros((len(stored), 1), np.float32)
    stored[len(x) :] = 0
    if x.T.flags.c_contiguous and not x.flags.c_contiguous and x.dtype == np.float32:
        quantise_columns(x.T, is_weight, stored, scales)
    else:
        quantise(np.ascontiguousarray(x), is_weight, stored, scales, 0, 1)
    return Quantised(stored, scales)


def pack(weight: np.ndarray, bias: np.ndarray | None, precision: str, filler_bias: float = 0) -> Packed:
    """From an (outputs, inputs) matrix."""
    dtype, (outputs, inputs) = np.dtype(DTYPES[precision]), weight.shape
    filled, steps = outputs + -outputs % GROUP, -(-inputs * dtype.itemsize // (4 * BLOCK)) * BLOCK
    panels = uninitialised(filled // PANEL * steps, PANEL * 4 // dtype.itemsize, dtype)
    packed = Packed(panels, np.empty(filled, np.float32), np.full(filled, filler_bias, np.float32))
    packed.bias[:outputs] = 0 if bias is None else bias
    at_once = ROWS_PACKED_AT_ONCE if weight.flags.c_contiguous else filled
    for first in range(0, outputs, at_once):
        some = weight[first : first + at_once]
        stored, scales = quantised(some, precision, is_weight=True, spare_rows=-len(some) % GROUP)
        packed.scales[first : first + at_once] = scales[:, 0]
        _lay_out(stored, steps, panels[first // PANEL * steps :])
    return packed


def linear(x: Quantised, weights: Packed, out: np.ndarray, activation: int = NONE) -> np.ndarray:
    multiply(*x, *weights, activation, out, 0, 1)
    return out


@kernel
def _lay_out(stored: np.ndarray, steps: int, panels: np.ndarray) -> None:
    per_word = 4 // stored.itemsize
    last_steps = scratch(LANES, LANES * per_word, stored.dtype)
    for first in range(0, len(stored), LANES):
        top, column = first // PANEL * steps, first % PANEL * per_word
        for k in range(0, steps, LANES):
            if k + LANES <= steps:
                transpose(stored, (first, k * per_word), panels, (top + k, column))
                continue
            transpose(stored, (first, k * per_word), last_steps, (0, 0))
            for r in range(steps - k):
                for c in range(LANES * per_word):
                    panels[top + k + r, column + c] = last_steps[r, c]


@helper
def _tiles(
    sums: np.ndarray, inputs: np.ndarray, row: int, panels: np.ndarray, group: int, steps: int, width: int
) -> None:
    """The sums of a tile's rows for one group of outputs."""
    rows, group_steps = len(inputs) - row, GROUP // PANEL * steps
    ahead = (group + 1) * group_steps + row // TILE_ROWS % FETCHING_TILES * (group_steps // FETCHING_TILES)
    for panel in range(min(GROUP, width - group * GROUP + PANEL - 1) // PANEL):
        top = group * group_steps + panel * steps
        at = row, panel * PANEL, top, ahead + panel * (steps // FETCHING_TILES), steps // BLOCK
        if rows > 2:
            full_tile(sums, inputs, panels, at)
        elif rows == 2:
            pair_tile(sums, inputs, panels, at)
        else:
            single_tile(sums, inputs, panels, at)


@kernel
def multiply(
    inputs: np.ndarray,
    input_scales: np.ndarray,
    panels: np.ndarray,
    scales: np.ndarray,
    bias: np.ndarray,
    activation: int,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """`out = activation(inputs @ weight.T + bias)`. Threads share out the outputs."""
    rows, width = out.shape
    steps, sums = len(panels) * PANEL // len(scales), uninitialised(TILE_ROWS, GROUP, FLOAT)
    block = round_up(rows // (inputs.nbytes // BLOCK_BYTES + 1) + 1, TILE_ROWS)
    for top in range(0, rows, block):
        for group in share(len(scales) // GROUP, part, parts):
            first = group * GROUP
            for row in range(top, min(top + block, rows), TILE_ROWS):
                _tiles(sums, inputs, row, panels, group, steps, width)
                for c in range(first, min(first + GROUP, width), LANES):
                    scale, shift = load(scales, 0, c, LANES), load(bias, 0, c, LANES)
                    for r in range(row, min(row + TILE_ROWS, rows)):
                        y = load(sums, r - row, c - first, LANES)
                        y = to_floats(as_words(y)) if holds_integers(panels) else y
                        y = multiply_add(y, scale * input_scales[r, 0], shift)
                        y = (
                            y + load(out, r, c, width - c)
                            if activation == ADD_TO_OUT
                            else activate(y, activation)
                        )
                        store(out, r, c, width - c, y)
