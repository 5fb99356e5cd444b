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
from padless.kernels.tiles import BLOCK, store_word, transpose
from padless.kernels.vectors import (
    LANES,
    ROUNDER,
    absolute,
    as_words,
    first_word,
    hadamard,
    holds_integers,
    largest,
    load,
    maximum,
    multiply_add,
    pair_totals,
    splat,
    store,
    swap_pairs,
    third_word,
    total,
)

DTYPES = {"int8": np.int8, "int16": np.int16, "bfloat16": np.uint16, "float32": np.float32}

SMALLEST_SIZE = np.float32(1e-15)  # of a row. Below it, squares would underflow
# The limits for narrow sums leave room for rounding, which adds up to a half to each number.
LONGEST_SIXTEEN = 179  # 181 * 181 fits in 16 bits
LARGEST_WEIGHT = WEIGHT_OFFSET if NARROW_SUMS else 127
LARGEST_PAIR = (
    32767 // (2 * LARGEST_WEIGHT) - 1
)  # of neighbouring inputs, whose products one instruction adds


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
def _int16_row(x: np.ndarray, r: int, stored: np.ndarray, row: int) -> float:
    width, low, high = x.shape[1], splat(0.0), splat(0.0)
    for c in range(0, width, 2 * LANES):
        first, second = load(x, r, c, width - c), load(x, r, c + LANES, width - c - LANES)
        low, high = multiply_add(first, first, low), multiply_add(second, second, high)
    scale = (np.sqrt(total(low + high)) + SMALLEST_SIZE) / np.float32(32700 - np.sqrt(np.float32(width)))
    _copy_row(x, r, stored, row, np.float32(1) / scale)
    return scale


@helper
def _turn(x: np.ndarray, r: int, is_weight: bool, turned: np.ndarray) -> np.float32:
    """Fill `turned`, and give the smallest scale that keeps it within every limit."""
    width, peak, squares = x.shape[1], splat(0.0), splat(0.0)
    for c in range(0, width, 2 * LANES):
        low, high = hadamard(load(x, r, c, width - c)), hadamard(load(x, r, c + LANES, width - c - LANES))
        store(turned, 0, c, LANES, low)
        store(turned, 0, c + LANES, LANES, high)
        low, high = absolute(low), absolute(high)
        if NARROW_SUMS:
            squares = maximum(squares, pair_totals(multiply_add(low, low, high * high)))
            if not is_weight:  # a single input may be larger than half a pair, but must fit in a byte
                low = maximum(low, (low + swap_pairs(low)) * (127 / LARGEST_PAIR))
                high = maximum(high, (high + swap_pairs(high)) * (127 / LARGEST_PAIR))
        peak = maximum(peak, maximum(low, high))
    scale = max(largest(peak), SMALLEST_SIZE) * np.float32(1 / LARGEST_WEIGHT if is_weight else 1 / 127)
    return max(scale, np.sqrt(largest(squares)) * np.float32(1 / LONGEST_SIXTEEN)) if NARROW_SUMS else scale


@helper
def _int8_row(turned: np.ndarray, factor: float, is_weight: bool, stored: np.ndarray, row: int) -> None:
    width = turned.shape[1]
    run, place = 4 * BLOCK if NARROW_SUMS else width, 0
    for first in range(0, width, run):
        sums = as_words(splat(0.0))
        for c in range(first, first + run, LANES):
            # The whole numbers lie in the low bits. The high bits drop out of the start word.
            rounded = multiply_add(load(turned, 0, c, LANES), factor, ROUNDER)
            store(stored, row, place, LANES, rounded - (ROUNDER - WEIGHT_OFFSET if is_weight else ROUNDER))
            sums, place = sums + as_words(rounded), place + LANES
        if not is_weight:
            sums = pair_totals(sums)
            low, high = (
                -WEIGHT_OFFSET * np.int64(first_word(sums)),
                -WEIGHT_OFFSET * np.int64(third_word(sums)),
            )
            store_word(stored, row, place, (low & 0xFFFF) | high << 16 if NARROW_SUMS else low + high)
            place += 4


@kernel
def quantise(
    x: np.ndarray, is_weight: bool, stored: np.ndarray, scales: np.ndarray, part: int, parts: int
) -> None:
    """Row r of x becomes `stored[r]` times `scales[r, 0]`. A uint16 array holds bfloat16."""
    is_int8, is_int16 = stored.itemsize == 1, stored.itemsize == 2 and holds_integers(stored)
    turned = uninitialised(1, round_up(x.shape[1], 2 * LANES) if is_int8 else 0, FLOAT)
    for row in share(len(x), part, parts):
        if is_int8:
            scale = _turn(x, row, is_weight, turned)
            _int8_row(turned, np.float32(1) / scale, is_weight, stored, row)
            scales[row, 0] = scale / 4  # the turn made it four times as long
        elif is_int16:
            scales[row, 0] = _int16_row(x, row, stored, row)
        else:
            _copy_row(x, row, stored, row, 1.0)
            scales[row, 0] = 1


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
