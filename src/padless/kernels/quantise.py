"""Rounding the rows of a matrix to the type that a product multiplies, each with a scale of its own.

Every row takes the same steps, so its result never depends on its neighbours.

For int16, a row is scaled to a length of at most 32,767. By the Cauchy-Schwarz inequality, no sum of a
product of two such rows can then leave 32 bits.

For int8, each 16 columns of both the weights and the inputs are first turned by the same orthogonal map. That
leaves their products as they were, but spreads out the few huge columns of pretrained models. Where sums are
narrow, the same inequality is applied to the 16 numbers that go into each 16-bit sum. Weights are stored with
an offset, so each run of inputs is followed by a word that its sums start from, which undoes it.
"""

import numpy as np

from padless.kernels.compiler import helper, kernel
from padless.kernels.maths import FLOAT, round_up, scratch, share, uninitialised
from padless.kernels.steps import NARROW_SUMS, WEIGHT_OFFSET
from padless.kernels.tiles import BLOCK, store_bytes, store_word, transpose
from padless.kernels.vectors import (
    LANES,
    ROUNDER,
    absolute,
    as_words,
    first_word,
    hadamard,
    half_totals,
    holds_integers,
    largest,
    last_word,
    load,
    maximum,
    multiply_add,
    splat,
    square_root,
    store,
    total,
)

DTYPES = {"int8": np.int8, "int16": np.int16, "bfloat16": np.uint16, "float32": np.float32}

ROWS_AT_ONCE = 4  # finding a scale is a long chain of waits; several rows' chains overlap
SMALLEST_SIZE = np.float32(1e-15)  # of a row. Below it, squares would underflow
# The limits for narrow sums leave room for rounding, which adds up to a half to each number.
LONGEST_SIXTEEN = 179  # 181 * 181 fits in 16 bits
LARGEST_WEIGHT = WEIGHT_OFFSET if NARROW_SUMS else 127
LARGEST_PAIR = 32767 // (2 * LARGEST_WEIGHT) - 1  # of two inputs, whose products one instruction adds


def stored_width(columns: int, dtype: np.dtype, is_weight: bool) -> int:
    """How many items a quantised row takes: whole vectors of words."""
    blocks = -(-columns * dtype.itemsize // (4 * BLOCK))
    words = blocks * BLOCK
    if dtype == np.int8 and not is_weight:
        words += blocks if NARROW_SUMS else 1
    return (words + -words % LANES) * 4 // dtype.itemsize


@helper
def _copy_row(x: np.ndarray, r: int, stored: np.ndarray, row: int, factor: float) -> None:
    width = x.shape[1]
    for c in range(0, round_up(width, 4 * BLOCK // stored.itemsize), LANES):
        store(stored, row, c, LANES, load(x, r, c, width - c) * factor)


@helper
def _int16_scale(x: np.ndarray, r: int) -> np.float32:
    width, low, high = x.shape[1], splat(0.0), splat(0.0)
    for c in range(0, width, 2 * LANES):
        first, second = load(x, r, c, width - c), load(x, r, c + LANES, width - c - LANES)
        low, high = multiply_add(first, first, low), multiply_add(second, second, high)
    return (np.sqrt(total(low + high)) + SMALLEST_SIZE) / np.float32(32700 - np.sqrt(np.float32(width)))


@helper
def _turn(x: np.ndarray, r: int, is_weight: bool, turned: np.ndarray, t: int) -> np.float32:
    """Fill `turned[t]`, and give the smallest scale that keeps it within every limit."""
    width, peak, pairs, squares = x.shape[1], splat(SMALLEST_SIZE), splat(0.0), splat(0.0)
    for c in range(0, width, 2 * LANES):
        low, high = hadamard(load(x, r, c, width - c)), hadamard(load(x, r, c + LANES, width - c - LANES))
        store(turned, t, c, LANES, low)
        store(turned, t, c + LANES, LANES, high)
        low, high = absolute(low), absolute(high)
        peak = maximum(peak, maximum(low, high))
        if NARROW_SUMS:
            pairs = maximum(pairs, low + high)
            squares = maximum(squares, half_totals(multiply_add(low, low, high * high)))
    scales = (
        peak * (1 / LARGEST_WEIGHT) if is_weight else maximum(peak * (1 / 127), pairs * (1 / LARGEST_PAIR))
    )
    return largest(maximum(scales, square_root(squares) * (1 / LONGEST_SIXTEEN)))


@helper
def _int8_row(
    turned: np.ndarray, t: int, factor: float, is_weight: bool, stored: np.ndarray, row: int
) -> None:
    """Each 32 numbers are stored in another order, the same for weights and inputs: see `store_bytes`."""
    width, rounder = turned.shape[1], ROUNDER + WEIGHT_OFFSET if is_weight else ROUNDER
    run, place = 4 * BLOCK if NARROW_SUMS else width, 0
    for first in range(0, width, run):
        sums = as_words(splat(0.0))
        for c in range(first, first + run, 2 * LANES):
            # The whole numbers lie in the low bits. The high bits drop out of the start word.
            low = as_words(multiply_add(load(turned, t, c, LANES), factor, rounder))
            high = as_words(multiply_add(load(turned, t, c + LANES, LANES), factor, rounder))
            store_bytes(stored, row, place, low, high)
            sums, place = sums + low + high, place + 2 * LANES
        if not is_weight:
            sums = half_totals(sums)
            left, right = (
                -WEIGHT_OFFSET * np.int64(first_word(sums)),
                -WEIGHT_OFFSET * np.int64(last_word(sums)),
            )
            store_word(stored, row, place, (left & 0xFFFF) | right << 16 if NARROW_SUMS else left + right)
            place += 4


@kernel
def quantise(
    x: np.ndarray, is_weight: bool, stored: np.ndarray, scales: np.ndarray, part: int, parts: int
) -> None:
    """Row r of x becomes `stored[r]` times `scales[r, 0]`. A uint16 array holds bfloat16."""
    is_int8, is_int16 = stored.itemsize == 1, stored.itemsize == 2 and holds_integers(stored)
    turned = uninitialised(ROWS_AT_ONCE, round_up(x.shape[1], 2 * LANES) if is_int8 else 0, FLOAT)
    mine = share(len(x), part, parts)
    for top in range(mine.start, mine.stop, ROWS_AT_ONCE):
        rows = range(top, min(top + ROWS_AT_ONCE, mine.stop))
        for row in rows:
            if is_int8:  # the turn makes a row four times as long
                scales[row, 0] = _turn(x, row, is_weight, turned, row - top) * np.float32(1 / 4)
            else:
                scales[row, 0] = _int16_scale(x, row) if is_int16 else 1
        for row in rows:
            factor = np.float32(1) / scales[row, 0]
            if is_int8:
                _int8_row(turned, row - top, factor * np.float32(1 / 4), is_weight, stored, row)
            else:
                _copy_row(x, row, stored, row, factor)


@kernel
def quantise_columns(x: np.ndarray, is_weight: bool, stored: np.ndarray, scales: np.ndarray) -> None:
    """The same for the transpose of x, which is float32."""
    height, width = x.shape
    columns, edge = scratch(LANES, round_up(height, LANES), FLOAT), scratch(LANES, LANES, FLOAT)
    for c in range(0, width, LANES):
        for top in range(0, height, LANES):
            if top + LANES <= height and c + LANES <= width:
                transpose(x, (top, c), columns, (0, top))
                continue
            for r in range(LANES):
                store(edge, r, 0, LANES, load(x, top + r, c, width - c if top + r < height else 0))
            transpose(edge, (0, 0), columns, (0, top))
        quantise(columns[: width - c], is_weight, stored[c:], scales[c:], np.int64(0), np.int64(1))
