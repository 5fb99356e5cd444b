"""Dropout, the residual sum and layer normalisation in one pass, forwards and backwards."""

import numpy as np

from padless.kernels.compiler import helper, kernel
from padless.kernels.maths import Lanes, first_lanes, share
from padless.kernels.vectors import (
    LANES,
    count_from,
    if_greater,
    load,
    multiply_add,
    splat,
    store,
    to_floats,
    to_words,
    total,
    xor_shift,
)


@helper
def _kept(rate: float, seed: int, place: int) -> Lanes:
    """Dropout's factors from `place` on. They are a hash of seed and place, so none need be stored."""
    if rate == 0:
        return splat(1.0)
    bits = (to_words(count_from(0)) + place) * 0x9E3779B1 + seed
    bits = xor_shift(xor_shift(bits, 16) * 0x85EBCA6B + (seed >> 32), 13) * 0xC2B2AE35
    return if_greater((2 * rate - 1) * 2.0**31, to_floats(bits), 0.0, 1 / (1 - rate))


@kernel
def dropout(x: np.ndarray, rate: float, seed: int, out: np.ndarray) -> None:
    """With the same seed, this is also its own backward pass."""
    width = x.shape[1]
    for row in range(len(x)):
        for c in range(0, width, LANES):
            store(out, row, c, width - c, load(x, row, c, width - c) * _kept(rate, seed, row * width + c))


@helper
def _moments(x: np.ndarray, row: int, epsilon: float, is_centred: bool) -> tuple[np.float32, np.float32]:
    """A row's mean, and one over its standard deviation. An RMS norm takes the mean for zero."""
    width, mean, squares = x.shape[1], np.float32(0), splat(0.0)
    if is_centred:
        sums = splat(0.0)
        for c in range(0, width, LANES):
            sums = sums + load(x, row, c, width - c)
        mean = total(sums) * np.float32(1 / width)
    for c in range(0, width, LANES):
        centred = first_lanes(load(x, row, c, width - c) - mean, width - c, 0.0)
        squares = multiply_add(centred, centred, squares)
    return mean, np.float32(1) / np.sqrt(total(squares) * np.float32(1 / width) + np.float32(epsilon))


ROWS_AT_ONCE = 8  # a row's moments are a long chain of waits; several rows' chains overlap


@kernel
def add_norm(
    x: np.ndarray,
    update: np.ndarray,
    rate: float,
    seed: int,
    weight: np.ndarray,
    bias: np.ndarray,
    epsilon: float,
    is_centred: bool,
    summed: np.ndarray,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """`summed = x + dropout(update)` and `out = norm(summed)`. With an empty update, pass x as `summed`."""
    width, moments = x.shape[1], np.empty((ROWS_AT_ONCE, 2), np.float32)
    for block in share(-(-len(x) // ROWS_AT_ONCE), part, parts):
        top, bottom = block * ROWS_AT_ONCE, min((block + 1) * ROWS_AT_ONCE, len(x))
        for row in range(top, min(bottom, len(update))):
            for c in range(0, width, LANES):
                added, kept = load(update, row, c, width - c), _kept(rate, seed, row * width + c)
                store(summed, row, c, width - c, multiply_add(added, kept, load(x, row, c, width - c)))
        for row in range(top, bottom):
            moments[row - top, 0], moments[row - top, 1] = _moments(summed, row, epsilon, is_centred)
        for row in range(top, bottom):
            for c in range(0, width, LANES):
                standard = (load(summed, row, c, width - c) - moments[row - top, 0]) * moments[row - top, 1]
                y = multiply_add(standard, load(weight, 0, c, width - c), load(bias, 0, c, width - c))
                store(out, row, c, width - c, y)


@kernel
def add_norm_backward(
    summed: np.ndarray,
    rate: float,
    seed: int,
    weight: np.ndarray,
    epsilon: float,
    is_centred: bool,
    grad_summed: np.ndarray,
    grad_out: np.ndarray,
    grad_x: np.ndarray,
    grad_update: np.ndarray,
    grad_affine: np.ndarray,
) -> None:
    """`grad_summed` and `grad_update` may be empty. `grad_affine` gains the weight's row and the bias's."""
    width, moments = summed.shape[1], np.empty((ROWS_AT_ONCE, 4), np.float32)
    for top in range(0, len(summed), ROWS_AT_ONCE):
        bottom = min(top + ROWS_AT_ONCE, len(summed))
        for row in range(top, bottom):
            moments[row - top, 0], moments[row - top, 1] = _moments(summed, row, epsilon, is_centred)
        for row in range(top, bottom):
            shift, stretch = splat(0.0), splat(0.0)
            for c in range(0, width, LANES):
                n = width - c
                standard = (load(summed, row, c, n) - moments[row - top, 0]) * moments[row - top, 1]
                grad = load(grad_out, row, c, n)
                store(grad_affine, 0, c, n, multiply_add(grad, standard, load(grad_affine, 0, c, n)))
                store(grad_affine, 1, c, n, grad + load(grad_affine, 1, c, n))
                grad = grad * load(weight, 0, c, n)
                shift, stretch = shift + grad, multiply_add(grad, standard, stretch)
            moments[row - top, 2] = total(shift) / width if is_centred else 0
            moments[row - top, 3] = total(stretch) / width
        for row in range(top, bottom):
            r = row - top
            for c in range(0, width, LANES):
                n = width - c
                standard = (load(summed, row, c, n) - moments[r, 0]) * moments[r, 1]
                grad = load(grad_out, row, c, n) * load(weight, 0, c, n)
                grad = (grad - multiply_add(standard, moments[r, 3], moments[r, 2])) * moments[r, 1]
                if len(grad_summed):
                    grad = grad + load(grad_summed, row, c, n)
                store(grad_x, row, c, n, grad)
                if len(grad_update):
                    store(grad_update, row, c, n, grad * _kept(rate, seed, row * width + c))
