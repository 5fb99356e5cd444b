"""Attention of one new token for each row, over keys and values that stay where the cache put them."""

import numpy as np

from padless.kernels.compiler import kernel
from padless.kernels.maths import exp, first_lanes, round_up, row_maximum
from padless.kernels.vectors import LANES, load, multiply_add, splat, store, total


@kernel
def remember(key: np.ndarray, value: np.ndarray, cells: np.ndarray, kept: np.ndarray) -> None:
    """A row of `kept` is a token's key and then its value."""
    width = key.shape[1]
    for row in range(len(cells)):
        for c in range(0, width, LANES):
            store(kept, cells[row], c, width - c, load(key, row, c, width - c))
            store(kept, cells[row], width + c, width - c, load(value, row, c, width - c))


@kernel
def attend_cached(
    query: np.ndarray,
    kept: np.ndarray,
    table: np.ndarray,
    lengths: np.ndarray,
    num_heads: int,
    out: np.ndarray,
) -> None:
    d_model, width = query.shape[1], query.shape[1] // num_heads
    weights = np.empty((num_heads, round_up(table.shape[1], LANES)), np.float32)
    scale = np.float32(1 / np.sqrt(width))
    for row in range(len(query)):
        length = lengths[row]
        for j in range(length):
            cell = table[row, j]
            for head in range(num_heads):
                products, end = splat(0.0), (head + 1) * width
                for c in range(head * width, end, LANES):
                    products = multiply_add(
                        load(query, row, c, end - c), load(kept, cell, c, end - c), products
                    )
                weights[head, j] = total(products) * scale
        for head in range(num_heads):
            peak, mass, end = row_maximum(weights, head, length), splat(0.0), (head + 1) * width
            for j in range(0, length, LANES):
                weight = exp(first_lanes(load(weights, head, j, LANES) - peak, length - j, -np.inf))
                store(weights, head, j, LANES, weight)
                mass = mass + weight
            share = np.float32(1) / total(mass)
            for c in range(head * width, end, 2 * LANES):  # two sums at once hide each other's latency
                low, high = splat(0.0), splat(0.0)
                for j in range(length):
                    cell, weight_j = table[row, j], weights[head, j]
                    low = multiply_add(load(kept, cell, d_model + c, end - c), weight_j, low)
                    high = multiply_add(
                        load(kept, cell, d_model + c + LANES, end - c - LANES), weight_j, high
                    )
                store(out, row, c, end - c, low * share)
                store(out, row, c + LANES, end - c - LANES, high * share)
