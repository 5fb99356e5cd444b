"""Linear layers for running a model, in int8, bfloat16 or float32.

One call quantises the inputs, multiplies, and applies scales, bias and activation while the sums are still
in the nearest cache. Int8 weights have a scale for each output and inputs one for each row, and every row
takes the same steps, so its result never depends on its neighbours.

Before rounding to int8, each 16 columns of both the weights and the inputs are turned by the same orthogonal
map. That leaves their products as they were, but spreads out the few huge columns of pretrained models.
"""

from typing import NamedTuple

import numpy as np

from padless.kernels.compiler import helper, kernel
from padless.kernels.maths import FLOAT, activate, round_up, scratch, uninitialised
from padless.kernels.tiles import INT8_SHIFT, MANY_REGISTERS, tile_product
from padless.kernels.vectors import (
    LANES,
    absolute,
    hadamard,
    largest,
    load,
    maximum,
    multiply_add,
    splat,
    store,
)

DTYPES = {"int8": np.int8, "bfloat16": np.uint16, "float32": np.float32}
TILE_ROWS, PANEL = (6, 4 * LANES) if MANY_REGISTERS else (4, LANES)
BLOCK_BYTES = 2**18  # of inputs at a time, so that they stay in the second-level cache
add_product = tile_product(TILE_ROWS, PANEL // LANES, fetch_ahead=True)
add_short_product = tile_product(2, PANEL // LANES)


class Weights(NamedTuple):
    panels: np.ndarray  # for each PANEL outputs, a row of words for each step along the inputs
    start: np.ndarray  # what each output's sum starts from: it undoes INT8_SHIFT
    scale: np.ndarray
    bias: np.ndarray


def pack(weight: np.ndarray, bias: np.ndarray, precision: str) -> Weights:
    """Lay out an (outputs, inputs) matrix in the order that the product reads it.

    If the bias is longer, the matrix is filled up with zeros.
    """
    outputs = len(bias)
    dtype = np.dtype(DTYPES[precision])
    stored, scale = quantise(np.ascontiguousarray(weight), np.empty(0, dtype), 0, outputs + -outputs % PANEL)
    start = (
        -INT8_SHIFT * stored.sum(1, np.int32) if precision == "int8" else np.zeros(len(stored), np.float32)
    )
    in_words = stored.view(np.int32).reshape(-1, PANEL, stored.shape[1] * dtype.itemsize // 4)
    panels = scratch(len(in_words) * in_words.shape[2], PANEL, np.dtype(np.int32))
    panels.reshape(len(in_words), -1, PANEL)[:] = in_words.swapaxes(1, 2)
    bias = np.pad(bias, (0, len(stored) - outputs)).astype(np.float32)
    return Weights(panels.view(dtype), start, scale, bias)


@kernel
def quantise(x: np.ndarray, like: np.ndarray, shift: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """`rows` rows, the first of them x's, in whole words of `like`'s type; and each row's scale."""
    width, is_int8 = x.shape[1], like.itemsize == 1
    stored = np.zeros((rows, round_up(width, LANES if is_int8 else 2)), like.dtype)
    scale, mixed = np.ones(rows, np.float32), uninitialised(1, round_up(width, LANES), FLOAT)
    for row in range(len(x)):
        if not is_int8:
            for c in range(0, width, LANES):
                store(stored, row, c, width - c, load(x, row, c, width - c))
            continue
        peak = splat(1e-30)
        for c in range(0, width, LANES):
            lanes = hadamard(load(x, row, c, width - c))
            store(mixed, 0, c, LANES, lanes)
            peak = maximum(peak, absolute(lanes))
        scale[row], factor = largest(peak) / np.float32(4 * 127), np.float32(127) / largest(peak)
        for c in range(0, width, LANES):
            store(stored, row, c, LANES, multiply_add(load(mixed, 0, c, LANES), factor, shift))
    return stored, scale


@helper
def _tile(sums: np.ndarray, inputs: np.ndarray, row: int, rows: int, first: int, w: Weights) -> None:
    """The sums of `rows` rows from `row` on, for the panel of outputs that starts at `first`."""
    steps = inputs.shape[1] * inputs.itemsize // 4
    top = first // PANEL * steps
    if rows > 2:
        add_product(sums, w.start, inputs, w.panels, (0, row, top, 0, first), steps)
    else:
        add_short_product(sums, w.start, inputs, w.panels, (0, row, top, 0, first), steps)


@kernel
def linear(
    x: np.ndarray,
    panels: np.ndarray,
    start: np.ndarray,
    scale: np.ndarray,
    bias: np.ndarray,
    activation: int,
    out: np.ndarray,
) -> None:
    """`out = activation(x @ weight.T + bias)`. The weights come unpacked, which Numba takes in faster."""
    w, width = Weights(panels, start, scale, bias), out.shape[1]
    sums = scratch(TILE_ROWS, PANEL, start.dtype)
    block = round_up(BLOCK_BYTES // (x.shape[1] * panels.itemsize) + 1, TILE_ROWS)
    for top in range(0, len(x), block):
        count = min(block, len(x) - top)
        inputs, row_scale = quantise(x[top : top + count], panels[0], INT8_SHIFT, round_up(count, TILE_ROWS))
        for first in range(0, width, PANEL):
            for row in range(0, count, TILE_ROWS):
                rows = min(TILE_ROWS, count - row)
                _tile(sums, inputs, row, rows, first, w)
                for c in range(0, min(PANEL, width - first), LANES):
                    scales, biases = load(scale, 0, first + c, LANES), load(bias, 0, first + c, LANES)
                    for r in range(rows):
                        y = multiply_add(load(sums, r, c, LANES), scales * row_scale[row + r], biases)
                        store(out, top + row + r, first + c, width - first - c, activate(y, activation))
