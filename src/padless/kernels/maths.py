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

ACTIVATIONS = {None: 0, "relu": 1, "gelu": 2, "silu": 3, "tanh": 4, "rough gelu": 5, "gelu_tanh": 6}
NONE, RELU, GELU, SILU, TANH, ROUGH_GELU, TANH_GELU = ACTIVATIONS.values()

# Both give 2**x from -1/2 to 1/2. The second is fitted to the relative error.
POWER_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(6, -1, -1))
ROUGH_POWER_SERIES = (0.0096005346, 0.05591772, 0.2402372, 0.69312189, 1.0)
# Abramowitz and Stegun's formula 7.1.26 for erfc, good to 1.5e-7.
ERFC_SCALE, ERFC_SERIES = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0)
# The normal distribution from -4 to 4 as 1/2 + x p(x²), good to 2e-4: finer than int8 or bfloat16 can show.
_POINTS = 4 * np.cos(np.linspace(0.01, math.pi / 2 - 0.01, 64))
_HEIGHTS = [math.erf(x / 2**0.5) / 2 for x in _POINTS]
NORMAL_SERIES = tuple(np.linalg.lstsq(_POINTS[:, None] ** np.arange(13, 0, -2), _HEIGHTS)[0].tolist())
GELU_LINEAR, GELU_CUBIC = (
    (8 / math.pi) ** 0.5,
    0.044715 * (8 / math.pi) ** 0.5,
)  # of the tanh form, as a sigmoid
LOG2_E = math.log2(math.e)


@helper
def round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


@helper
def share(count: int, part: int, parts: int) -> range:
    """One thread's part of `range(count)`."""
    return range(count * part // parts, count * (part + 1) // parts)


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
def _exp(x: Lanes, series: tuple[float, ...]) -> Lanes:
    power = maximum(x * LOG2_E, -127.0)
    rounded = power + (ROUNDER + 127)  # its low bits are now the exponent of 2**round(power)
    fraction = power - (rounded - (ROUNDER + 127))
    return polynomial(fraction, series) * as_floats(as_words(rounded) * 2**23)


@helper
def exp(x: Lanes) -> Lanes:
    """For x at most 0. Below -88 it is exactly 0."""
    return _exp(x, POWER_SERIES)


@helper
def rough_exp(x: Lanes) -> Lanes:
    """The same, good to 4e-6."""
    return _exp(x, ROUGH_POWER_SERIES)


@helper
def _normal_below(x: Lanes) -> Lanes:
    t = 1.0 / multiply_add(absolute(x), ERFC_SCALE * 0.5**0.5, 1.0)
    tail = polynomial(t, ERFC_SERIES) * exp(x * x * -0.5) * 0.5
    return if_greater(x, 0.0, 1.0 - tail, tail)


@helper
def _sigmoid(x: Lanes) -> Lanes:
    small = exp(0.0 - absolute(x))
    return if_greater(x, 0.0, 1.0, small) / (1.0 + small)


@helper
def activate(x: Lanes, activation: int) -> Lanes:
    if activation == NONE:
        return x
    if activation == RELU:
        return maximum(x, 0.0)
    if activation == ROUGH_GELU:
        near = if_greater(x, 4.0, 4.0, x)
        return if_greater(x, -4.0, x * multiply_add(near, polynomial(near * near, NORMAL_SERIES), 0.5), 0.0)
    if activation == GELU:
        return x * _normal_below(x)
    if activation == TANH_GELU:
        return x * _sigmoid(x * multiply_add(x * x, GELU_CUBIC, GELU_LINEAR))
    return x * _sigmoid(x) if activation == SILU else multiply_add(_sigmoid(x * 2.0), 2.0, -1.0)


@helper
def slope(x: Lanes, activation: int) -> Lanes:
    """Of an activation other than NONE, at x."""
    if activation == RELU:
        return if_greater(x, 0.0, 1.0, 0.0)
    if activation == GELU:
        return multiply_add(x * (2 * math.pi) ** -0.5, exp(x * x * -0.5), _normal_below(x))
    if activation == TANH_GELU:
        gate = _sigmoid(x * multiply_add(x * x, GELU_CUBIC, GELU_LINEAR))
        return gate * multiply_add(x * multiply_add(x * x, 3 * GELU_CUBIC, GELU_LINEAR), 1.0 - gate, 1.0)
    gate = _sigmoid(x if activation == SILU else x * 2.0)
    return gate * multiply_add(x, 1.0 - gate, 1.0) if activation == SILU else gate * (1.0 - gate) * 4.0


@helper
def first_lanes(x: Lanes, count: int, others: float) -> Lanes:
    return x if count >= LANES else if_greater(count, count_from(0), x, others)


@helper
def row_maximum(array: np.ndarray, row: int, count: int) -> float:
    peak = splat(-np.inf)
    for c in range(0, count, LANES):
        peak = maximum(peak, first_lanes(load(array, row, c, count - c), count - c, -np.inf))
    return largest(peak)
