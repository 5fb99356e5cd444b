"""Attention of one new token for each row, over keys and values that stay where the cache put them."""

from functools import cache
from typing import Any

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


@cache
def attention_for(width: int) -> Any:
    """The kernel for heads of this width. Knowing it, the compiler unrolls the inner loops."""

    def attend_cached(
        query: np.ndarray,
        kept: np.ndarray,
        table: np.ndarray,
        lengths: np.ndarray,
        out: np.ndarray,
    ) -> None:
        d_model, num_heads = query.shape[1], query.shape[1] // width
        weights = np.empty((num_heads, round_up(table.shape[1], LANES)), np.float32)
        shares, scale = np.empty(num_heads, np.float32), np.float32(1 / np.sqrt(width))
        for row in range(len(query)):
            length = lengths[row]
            for h in range(num_heads):
                for j in range(length):
                    products, cell = splat(0.0), table[row, j]
                    for c in range(0, width, LANES):
                        at, n = h * width + c, width - c
                        products = multiply_add(load(query, row, at, n), load(kept, cell, at, n), products)
                    weights[h, j] = total(products) * scale
            for h in range(num_heads):
                peak, mass = row_maximum(weights, h, length), splat(0.0)
                for j in range(0, length, LANES):
                    weight = exp(first_lanes(load(weights, h, j, LANES) - peak, length - j, -np.inf))
                    store(weights, h, j, LANES, weight)
                    mass = mass + weight
                shares[h] = np.float32(1) / total(mass)
            for h in range(num_heads):
                for c in range(0, width, 2 * LANES):  # two sums at once hide each other's latency
                    low, high, at, n = splat(0.0), splat(0.0), h * width + c, width - c
                    for j in range(length):
                        cell = table[row, j]
                        low = multiply_add(load(kept, cell, d_model + at, n), weights[h, j], low)
                        high = multiply_add(
                            load(kept, cell, d_model + at + LANES, n - LANES), weights[h, j], high
                        )
                    store(out, row, at, n, low * shares[h])
                    store(out, row, at + LANES, n - LANES, high * shares[h])

    # Code from the cache is linked by name, so two widths must not share one.
    attend_cached.__qualname__ += str(width)
    return kernel(attend_cached)
