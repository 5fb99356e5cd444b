"""Attention on packed sequences, forwards and backwards.

Sixteen queries at a time lie across a vector's lanes, so the softmax over keys needs no sum across lanes,
and memory grows only with length. The backward pass works the weights out again.
"""

import numpy as np

from padless.kernels.compiler import helper, kernel
from padless.kernels.maths import FLOAT, exp, round_up, scratch
from padless.kernels.tiles import MANY_REGISTERS, tile_product, transpose
from padless.kernels.vectors import LANES, count_from, if_greater, load, maximum, multiply_add, splat, store

TILE_ROWS = 8 if MANY_REGISTERS else 4
add_product = tile_product(TILE_ROWS, 1)


@helper
def _multiply(
    out: np.ndarray, start: np.ndarray, a: np.ndarray, b: np.ndarray, rows: int, depth: int
) -> None:
    """`out[:rows] = start + a[:rows, :depth] @ b[:depth]`."""
    for row in range(0, rows, TILE_ROWS):
        for c in range(0, out.shape[1], LANES):
            add_product(out, start, a, b, (row, row, 0, c, c), depth)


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
        transpose(block, c, out)


@helper
def _softmax(scores: np.ndarray, keys: int, scale: float, first_query: int) -> None:
    """Down each lane. Lane i sees the keys up to `first_query + i`."""
    last_seen, peak, mass = count_from(first_query), splat(-np.inf), splat(0.0)
    for j in range(keys):
        score = if_greater(j, last_seen, -np.inf, load(scores, j, 0, LANES) * scale)
        peak = maximum(score, peak)
        store(scores, j, 0, LANES, score)
    for j in range(keys):
        weight = exp(load(scores, j, 0, LANES) - peak)
        mass = mass + weight
        store(scores, j, 0, LANES, weight)
    share = 1.0 / mass
    for j in range(keys):
        store(scores, j, 0, LANES, load(scores, j, 0, LANES) * share)


@helper
def _softmax_backward(grad: np.ndarray, weights: np.ndarray, keys: int, scale: float) -> None:
    mean = splat(0.0)
    for j in range(keys):
        mean = multiply_add(load(grad, j, 0, LANES), load(weights, j, 0, LANES), mean)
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
    num_heads: int,
    causal: bool,
    out: np.ndarray,
) -> None:
    """Rows of `out` that belong to no sequence are left alone."""
    width = query.shape[1] // num_heads
    longest, wide, scale = _longest(key_offsets), round_up(width, LANES), 1 / np.sqrt(width)
    keys, values = scratch(longest, wide, FLOAT), scratch(longest, wide, FLOAT)
    block, across, weights = (
        scratch(LANES, wide, FLOAT),
        scratch(wide, LANES, FLOAT),
        scratch(longest, LANES, FLOAT),
    )
    by_query, zero = weights.T, np.zeros(wide, FLOAT)
    for s in range(len(query_offsets) - 1):
        num_keys = key_offsets[s + 1] - key_offsets[s]
        for head in range(0, query.shape[1], width):
            _copy(keys, (0, 0), key, (key_offsets[s], head), num_keys, width)
            _copy(values, (0, 0), value, (key_offsets[s], head), num_keys, width)
            for top in range(query_offsets[s], query_offsets[s + 1], LANES):
                rows = min(LANES, query_offsets[s + 1] - top)
                first_query = top - query_offsets[s] if causal else num_keys
                seen = min(num_keys, first_query + LANES)
                _copy(block, (0, 0), query, (top, head), rows, width)
                _across(across, block)
                _multiply(weights, zero, keys, across, seen, width)
                _softmax(weights, seen, scale, first_query)
                _multiply(block, zero, by_query, values, rows, seen)
                _copy(out, (top, head), block, (0, 0), rows, width)


@kernel
def attend_backward(
    query: np.ndarray,
    key: np.ndarray,
    value: np.ndarray,
    query_offsets: np.ndarray,
    key_offsets: np.ndarray,
    num_heads: int,
    causal: bool,
    grad: np.ndarray,
    grads: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """From the output's gradient, fill in those of the query, key and value."""
    width = query.shape[1] // num_heads
    longest, wide, scale = _longest(key_offsets), round_up(width, LANES), 1 / np.sqrt(width)
    keys, values = scratch(longest, wide, FLOAT), scratch(longest, wide, FLOAT)
    grad_keys, grad_values = scratch(longest, wide, FLOAT), scratch(longest, wide, FLOAT)
    queries, block, across = (
        scratch(LANES, wide, FLOAT),
        scratch(LANES, wide, FLOAT),
        scratch(wide, LANES, FLOAT),
    )
    weights, grad_scores = scratch(longest, LANES, FLOAT), scratch(longest, LANES, FLOAT)
    by_query, zero = grad_scores.T, np.zeros(wide, FLOAT)
    for s in range(len(query_offsets) - 1):
        num_keys = key_offsets[s + 1] - key_offsets[s]
        for head in range(0, query.shape[1], width):
            _copy(keys, (0, 0), key, (key_offsets[s], head), num_keys, width)
            _copy(values, (0, 0), value, (key_offsets[s], head), num_keys, width)
            for j in range(num_keys):
                for c in range(0, wide, LANES):
                    store(grad_keys, j, c, LANES, splat(0.0))
                    store(grad_values, j, c, LANES, splat(0.0))
            for top in range(query_offsets[s], query_offsets[s + 1], LANES):
                rows = min(LANES, query_offsets[s + 1] - top)
                first_query = top - query_offsets[s] if causal else num_keys
                seen = min(num_keys, first_query + LANES)
                _copy(queries, (0, 0), query, (top, head), rows, width)
                _across(across, queries)
                _multiply(weights, zero, keys, across, seen, width)
                _softmax(weights, seen, scale, first_query)
                _copy(block, (0, 0), grad, (top, head), rows, width)
                _across(across, block)
                _multiply(grad_scores, zero, values, across, seen, width)
                _softmax_backward(grad_scores, weights, seen, scale)
                _multiply(grad_values, grad_values, weights, block, seen, rows)
                _multiply(grad_keys, grad_keys, grad_scores, queries, seen, rows)
                _multiply(block, zero, by_query, keys, rows, seen)
                _copy(grads[0], (top, head), block, (0, 0), rows, width)
            _copy(grads[1], (key_offsets[s], head), grad_keys, (0, 0), num_keys, width)
            _copy(grads[2], (key_offsets[s], head), grad_values, (0, 0), num_keys, width)
