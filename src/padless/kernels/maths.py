"""Functions of vectors that several kernels share."""

import math
from typing import Any

import numpy as np

from padless.kernels.compiler import helper, kernel
from padless.kernels.vectors import (
    LANES,
    ROUNDER,
    absolute,
    as_floats,
    as_words,
    count_from,
    if_greater,
    largest,
    load,
    maximum,
    multiply_add,
    splat,
)

Lanes = Any  # a vector, which exists only inside a kernel
FLOAT = np.dtype(np.float32)

ACTIVATIONS = {None: 0, "relu": 1, "gelu": 2, "silu": 3}
NONE, RELU, GELU, SILU = ACTIVATIONS.values()

POWER_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(6, -1, -1))  # of 2**x
# Abramowitz and Stegun's formula 7.1.26 for erfc, good to 1.5e-7.
ERFC_SCALE, ERFC_SERIES = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0)
LOG2_E = math.log2(math.e)


@helper
def round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


@kernel
def uninitialised(rows: int, columns: int, dtype: Any) -> np.ndarray:
    """An array that starts on a cache line: a vector that straddles two takes twice as long to move."""
    flat = np.empty(rows * columns + 64, dtype)
    skip = (64 - np.int64(flat.ctypes.data) % 64) // flat.itemsize
    return flat[skip : skip + rows * columns].reshape((rows, columns))


@kernel
def scratch(rows: int, columns: int, dtype: Any) -> np.ndarray:
    zeros = uninitialised(rows, columns, dtype)
    zeros.fill(0)
    return zeros


@helper
def polynomial(x: Lanes, series: tuple[float, ...]) -> Lanes:
    y = splat(series[0])
    for n in range(1, len(series)):
        y = multiply_add(y, x, series[n])
    return y


@helper
def exp(x: Lanes) -> Lanes:
    """For x at most 0. Below -88 it is exactly 0."""
    power = maximum(x * LOG2_E, -127.0)
    rounded = power + (ROUNDER + 127)  # its low bits are now the exponent of 2**round(power)
    return polynomial(power - (rounded - (ROUNDER + 127)), POWER_SERIES) * as_floats(
        as_words(rounded) * 2**23
    )


@helper
def activate(x: Lanes, activation: int) -> Lanes:
    if activation == RELU:
        return maximum(x, 0.0)
    if activation == GELU:
        t = 1.0 / multiply_add(absolute(x), ERFC_SCALE * 0.5**0.5, 1.0)
        tail = polynomial(t, ERFC_SERIES) * exp(x * x * -0.5)
        return multiply_add(absolute(x) * -0.5, tail, maximum(x, 0.0))
    if activation == SILU:
        small = exp(0.0 - absolute(x))
        return if_greater(x, 0.0, x, x * small) / (1.0 + small)
    return x


@helper
def first_lanes(x: Lanes, count: int, others: float) -> Lanes:
    return x if count >= LANES else if_greater(count, count_from(0), x, others)


@helper
def row_maximum(array: np.ndarray, row: int, count: int) -> float:
    peak = splat(-np.inf)
    for c in range(0, count, LANES):
        peak = maximum(peak, first_lanes(load(array, row, c, count - c), count - c, -np.inf))
    return largest(peak)
