"""The top of a log-softmax, in two passes and with no sort."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from padless.kernels.compiler import helper, kernel
from padless.kernels.linear import linear
from padless.kernels.maths import FLOAT, NONE, Lanes, exp, uninitialised
from padless.kernels.vectors import LANES, if_greater, lanes_above, largest, load, maximum, splat, total

ROWS_AT_ONCE = 48
STRIDE = 4 * LANES  # rows are filled up to a multiple of this with minus infinity


@helper
def _insert(scores: np.ndarray, ids: np.ndarray, row: int, score: float, token: int) -> None:
    place = scores.shape[1] - 1
    while place > 0 and scores[row, place - 1] < score:
        scores[row, place], ids[row, place] = scores[row, place - 1], ids[row, place - 1]
        place -= 1
    scores[row, place], ids[row, place] = score, token


@helper
def _floor(peaks: Lanes, count: int) -> np.float32:
    """A value that at least `count` of the lanes' peaks exceed, and so that many logits."""
    floor = np.float32(np.inf)
    for _ in range(min(count, LANES) + 1):
        floor = largest(if_greater(floor, peaks, peaks, -np.inf))
    return floor


@kernel
def top_of_log_softmax(logits: np.ndarray, banned: np.ndarray, scores: np.ndarray, ids: np.ndarray) -> None:
    """Fill `scores` and `ids` with each row's best but the banned. The logits are spoiled."""
    last = scores.shape[1] - 1
    scores.fill(-np.inf)
    ids.fill(0)
    for row in range(len(logits)):
        hidden, hidden_mass = np.float32(-np.inf), np.float32(0)
        for token in banned:
            hidden = max(hidden, logits[row, token])
        for token in banned:
            hidden_mass += np.exp(logits[row, token] - hidden)
            logits[row, token] = -np.inf
        lanes = splat(-np.inf)
        for c in range(0, logits.shape[1], STRIDE):
            lanes = maximum(_peaks(logits, row, c), lanes)
        peak, floor, mass = max(largest(lanes), hidden), _floor(lanes, last + 1), splat(0.0)
        for c in range(0, logits.shape[1], STRIDE):
            for start in range(0, STRIDE, LANES):
                mass = mass + exp(load(logits, row, c + start, LANES) - peak)
            if lanes_above(_peaks(logits, row, c), floor):
                for start in range(c, c + STRIDE, LANES):
                    above = lanes_above(load(logits, row, start, LANES), floor)
                    while above:
                        token, above = start + trailing_zeros(above), above & (above - 1)
                        if logits[row, token] > scores[row, last]:
                            _insert(scores, ids, row, logits[row, token], token)
        normaliser = peak + np.log(total(mass) + hidden_mass * np.exp(hidden - peak))
        for place in range(last + 1):
            scores[row, place] -= normaliser


@helper
def _peaks(logits: np.ndarray, row: int, c: int) -> Lanes:
    lanes = load(logits, row, c, LANES)
    for start in range(LANES, STRIDE, LANES):
        lanes = maximum(lanes, load(logits, row, c + start, LANES))
    return lanes


@kernel
def best(
    x: np.ndarray,
    panels: np.ndarray,
    start: np.ndarray,
    scale: np.ndarray,
    bias: np.ndarray,
    banned: np.ndarray,
    scores: np.ndarray,
    ids: np.ndarray,
) -> None:
    """The top of the output layer, a few rows at a time so that their logits stay in the cache."""
    logits = uninitialised(min(ROWS_AT_ONCE, len(x)), len(bias), FLOAT)
    for first in range(0, len(x), ROWS_AT_ONCE):
        rows = slice(first, first + ROWS_AT_ONCE)
        block = logits[: len(x[rows])]
        linear(x[rows], panels, start, scale, bias, np.int64(NONE), block)
        top_of_log_softmax(block, banned, scores[rows], ids[rows])
