"""The top of a log-softmax, in two passes and with no sort."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from padless.kernels.compiler import helper, kernel
from padless.kernels.linear import GROUP
from padless.kernels.maths import Lanes, rough_exp, share
from padless.kernels.vectors import LANES, if_greater, lanes_above, largest, load, maximum, splat, total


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
def top_of_log_softmax(
    logits: np.ndarray,
    banned: np.ndarray,
    normalise: bool,
    scores: np.ndarray,
    ids: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """Fill `scores` and `ids` with each row's best but the banned. The logits are spoiled.

    Their width must be filled up to whole groups with minus infinity. Unless normalised, scores are logits.
    """
    last = scores.shape[1] - 1
    for row in share(len(logits), part, parts):
        for place in range(last + 1):
            scores[row, place], ids[row, place] = -np.inf, 0
        hidden, hidden_mass = np.float32(-np.inf), np.float32(0)
        for token in banned:
            hidden = max(hidden, logits[row, token])
        for token in banned:
            hidden_mass += np.exp(logits[row, token] - hidden)
            logits[row, token] = -np.inf
        lanes = splat(-np.inf)
        for c in range(0, logits.shape[1], GROUP):
            lanes = maximum(_peaks(logits, row, c), lanes)
        peak, floor, mass = max(largest(lanes), hidden), _floor(lanes, last + 1), splat(0.0)
        for c in range(0, logits.shape[1], GROUP):
            if normalise:
                for start in range(0, GROUP, LANES):
                    mass = mass + rough_exp(load(logits, row, c + start, LANES) - peak)
            if lanes_above(_peaks(logits, row, c), floor):
                for start in range(c, c + GROUP, LANES):
                    above = lanes_above(load(logits, row, start, LANES), floor)
                    while above:
                        token, above = start + trailing_zeros(above), above & (above - 1)
                        if logits[row, token] > scores[row, last]:
                            _insert(scores, ids, row, logits[row, token], token)
        if normalise:
            normaliser = peak + np.log(total(mass) + hidden_mass * np.exp(hidden - peak))
            for place in range(last + 1):
                scores[row, place] -= normaliser


@helper
def _peaks(logits: np.ndarray, row: int, c: int) -> Lanes:
    lanes = load(logits, row, c, LANES)
    for start in range(LANES, GROUP, LANES):
        lanes = maximum(lanes, load(logits, row, c + start, LANES))
    return lanes
