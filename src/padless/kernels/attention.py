"""Attention on packed sequences, forwards and backwards.

Sixteen queries at a time lie across a vector's lanes, so the softmax over keys needs no sum across lanes,
and memory grows only with length. The backward pass works the weights out again.
"""

from typing import NamedTuple

import numpy as np

from padless.kernels.compiler import helper, kernel
from padless.kernels.maths import FLOAT, Lanes, exp, round_up, scratch, share
from padless.kernels.tiles import ATTENTION_ROWS, attention_tile, transpose
from padless.kernels.vectors import LANES, count_from, if_greater, load, maximum, multiply_add, splat, store
from padless.model.attention import AttentionDescription

EVERYTHING = 2**24  # as a reach: no limit
NO_BIASES = np.zeros((0, 0), np.float32)


class Rules(NamedTuple):
    """What a query attends to."""

    head_width: int
    scale: float
    behind: int  # how far a key may lie before its query
    ahead: int  # and after it: 0 if attention is causal

    @classmethod
    def of(cls, description: AttentionDescription, causal: bool) -> "Rules":
        reach = EVERYTHING if description.window is None else description.window
        scale = description.scale or description.head_width**-0.5
        return cls(description.head_width, float(scale), reach, 0 if causal else reach)


@helper
def _multiply(
    out: np.ndarray, start: np.ndarray, a: np.ndarray, b: np.ndarray, rows: int, depth: int
) -> None:
    """`out[:rows] = start + a[:rows, :depth] @ b[:depth]`."""
    for row in range(0, rows, ATTENTION_ROWS):
        for c in range(0, out.shape[1], LANES):
            attention_tile(out, start, a, b, (row, c, depth))


@helper
def _copy(
    out: np.ndarray, to: tuple[int, int], x: np.ndarray, at: tuple[int, int], rows: int, width: int
) -> None:
    for c in range(0, width, LANES):
        for r in range(rows):
            store(out, to[0] + r, to[1] + c, width - c, load(x, at[0] + r, at[1] + c, width - c))


@helper
def _across(out: np.ndarray, block: np.ndarray) -> None:
    for c in range(0, block.shape[1], LANES):
        transpose(block, (0, c), out, (c, 0))


@helper
def _in_reach(first_query: int, keys: int, rules: Rules) -> tuple[int, int]:
    """The first key and the count of those that 16 queries may see. Tiles do not straddle either end."""
    first = min(max(first_query - rules.behind, 0), keys) // LANES * LANES
    return first, min(keys, round_up(first_query + LANES + rules.ahead, LANES)) - first


@helper
def _exponentials(
    scores: np.ndarray, keys: int, offset: int, rules: Rules, biases: np.ndarray, head: int
) -> Lanes:
    """The softmax down each lane, but for a factor, which it gives. Lane i lies `offset + i` after key 0."""
    peak, mass, farthest = splat(-3e38), splat(0.0), (biases.shape[1] - 1) // 2 - LANES
    for j in range(keys):
        score, distance = load(scores, j, 0, LANES) * rules.scale, offset - j
        if len(biases):
            score = score + load(
                biases, head, min(max(distance, -farthest - LANES), farthest) + farthest + LANES, LANES
            )
        if -distance > rules.ahead:
            score = if_greater(-rules.ahead, count_from(distance), -np.inf, score)
        if distance + LANES > rules.behind:
            score = if_greater(count_from(distance), rules.behind, -np.inf, score)
        peak = maximum(score, peak)
        store(scores, j, 0, LANES, score)
    for j in range(keys):
        weight = exp(load(scores, j, 0, LANES) - peak)
        mass = mass + weight
        store(scores, j, 0, LANES, weight)
    return 1.0 / maximum(mass, 1.0)  # it is less only where no key is in reach


@helper
def _softmax_backward(grad: np.ndarray, weights: np.ndarray, factor: Lanes, keys: int, scale: float) -> None:
    """It also applies the factor to the weights."""
    mean = splat(0.0)
    for j in range(keys):
        weight = load(weights, j, 0, LANES) * factor
        store(weights, j, 0, LANES, weight)
        mean = multiply_add(load(grad, j, 0, LANES), weight, mean)
    for j in range(keys):
        store(grad, j, 0, LANES, (load(grad, j, 0, LANES) - mean) * load(weights, j, 0, LANES) * scale)


@helper
def _longest(offsets: np.ndarray) -> int:
    longest = 0
    for s in range(len(offsets) - 1):
        longest = max(longest, offsets[s + 1] - offsets[s])
    return round_up(longest, LANES)


@kernel
def attend(
    query: np.ndarray,
    key: np.ndarray,
    value: np.ndarray,
    query_offsets: np.ndarray,
    key_offsets: np.ndarray,
    head_width: int,
    scale: float,
    behind: int,
    ahead: int,
    biases: np.ndarray,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """There may be fewer heads of keys than of queries. Rows of `out` in no sequence become zeros.

    `biases` is empty, or has a row for each head: a number for each distance from key to query, from the most
    negative up, with the first and the last repeated 16 more times. Threads share out the heads.
    """
    rules, width = Rules(head_width, scale, behind, ahead), head_width
    longest, wide = _longest(key_offsets) + LANES, round_up(width, LANES)
    keys, values = scratch(longest, wide, FLOAT), scratch(longest, wide, FLOAT)
    block, across = scratch(LANES, wide, FLOAT), scratch(wide, LANES, FLOAT)
    weights, factors, zero = scratch(longest, LANES, FLOAT), scratch(1, LANES, FLOAT), np.zeros(wide, FLOAT)
    by_query, heads, group = weights.T, query.shape[1] // width, query.shape[1] // key.shape[1]
    if part == 0:
        out[query_offsets[-1] :] = 0
    for s in range(len(query_offsets) - 1):
        num_keys, copied = key_offsets[s + 1] - key_offsets[s], -1
        for head in share(heads, part, parts):
            if head // group != copied:
                copied = head // group
                _copy(keys, (0, 0), key, (key_offsets[s], copied * width), num_keys, width)
                _copy(values, (0, 0), value, (key_offsets[s], copied * width), num_keys, width)
            for top in range(query_offsets[s], query_offsets[s + 1], LANES):
                rows, place = min(LANES, query_offsets[s + 1] - top), top - query_offsets[s]
                first, seen = _in_reach(place, num_keys, rules)
                _copy(block, (0, 0), query, (top, head * width), rows, width)
                _across(across, block)
                _multiply(weights, zero, keys[first:], across, seen, width)
                store(factors, 0, 0, LANES, _exponentials(weights, seen, place - first, rules, biases, head))
                _multiply(block, zero, by_query, values[first:], rows, seen)
                for c in range(0, width, LANES):
                    for r in range(rows):
                        store(
                            out,
                            top + r,
                            head * width + c,
                            width - c,
                            load(block, r, c, LANES) * factors[0, r],
                        )


@kernel
def attend_backward(
    query: np.ndarray,
    key: np.ndarray,
    value: np.ndarray,
    query_offsets: np.ndarray,
    key_offsets: np.ndarray,
    rules: Rules,
    grad: np.ndarray,
    grads: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """From the output's gradient, fill in those of the query, key and value. It takes no biases."""
    width = rules.head_width
    longest, wide = _longest(key_offsets) + LANES, round_up(width, LANES)
    keys, values = scratch(longest, wide, FLOAT), scratch(longest, wide, FLOAT)
    grad_keys, grad_values = scratch(longest, wide, FLOAT), scratch(longest, wide, FLOAT)
    queries, block = scratch(LANES, wide, FLOAT), scratch(LANES, wide, FLOAT)
    across, no_biases = scratch(wide, LANES, FLOAT), scratch(0, 0, FLOAT)
    weights, grad_scores = scratch(longest, LANES, FLOAT), scratch(longest, LANES, FLOAT)
    by_query, zero, group = grad_scores.T, np.zeros(wide, FLOAT), query.shape[1] // key.shape[1]
    for s in range(len(query_offsets) - 1):
        num_keys = key_offsets[s + 1] - key_offsets[s]
        for column in range(0, key.shape[1], width):
            _copy(keys, (0, 0), key, (key_offsets[s], column), num_keys, width)
            _copy(values, (0, 0), value, (key_offsets[s], column), num_keys, width)
            for j in range(num_keys):
                for c in range(0, wide, LANES):
                    store(grad_keys, j, c, LANES, splat(0.0))
                    store(grad_values, j, c, LANES, splat(0.0))
            for head in range(column * group, (column + width) * group, width):
                for top in range(query_offsets[s], query_offsets[s + 1], LANES):
                    rows, place = min(LANES, query_offsets[s + 1] - top), top - query_offsets[s]
                    first, seen = _in_reach(place, num_keys, rules)
                    _copy(queries, (0, 0), query, (top, head), rows, width)
                    _across(across, queries)
                    _multiply(weights, zero, keys[first:], across, seen, width)
                    factor = _exponentials(weights, seen, place - first, rules, no_biases, 0)
                    _copy(block, (0, 0), grad, (top, head), rows, width)
                    _across(across, block)
                    _multiply(grad_scores, zero, values[first:], across, seen, width)
                    _softmax_backward(grad_scores, weights, factor, seen, rules.scale)
                    _multiply(grad_values[first:], grad_values[first:], weights, block, seen, rows)
                    _multiply(grad_keys[first:], grad_keys[first:], grad_scores, queries, seen, rows)
                    _multiply(block, zero, by_query, keys[first:], rows, seen)
                    _copy(grads[0], (top, head), block, (0, 0), rows, width)
            _copy(grads[1], (key_offsets[s], column), grad_keys, (0, 0), num_keys, width)
            _copy(grads[2], (key_offsets[s], column), grad_values, (0, 0), num_keys, width)
