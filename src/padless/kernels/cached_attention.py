"""Attention of one new token for each row, over keys and values that stay where the cache put them."""

from functools import cache

import numpy as np

from padless.kernels.compiler import Kernel, kernel
from padless.kernels.maths import FLOAT, exp, first_lanes, round_up, row_maximum, share, uninitialised
from padless.kernels.vectors import LANES, four_totals, load, multiply_add, splat, store, total


@kernel
def remember(
    key: np.ndarray,
    value: np.ndarray,
    cells: np.ndarray,
    stores: np.ndarray,
    layer: int,
    part: int,
    parts: int,
) -> None:
    """A row of `stores[layer]` is a token's key and then its value."""
    width, kept = key.shape[1], stores[layer]
    for row in share(len(cells), part, parts):
        for c in range(0, width, LANES):
            store(kept, cells[row], c, width - c, load(key, row, c, width - c))
            store(kept, cells[row], width + c, width - c, load(value, row, c, width - c))


@cache
def attention_for(width: int) -> Kernel:
    """The kernel for heads of this width. Knowing it, the compiler unrolls the inner loops."""

    def attend_cached(
        query: np.ndarray,
        stores: np.ndarray,
        layer: int,
        table: np.ndarray,
        lengths: np.ndarray,
        scale: float,
        behind: int,
        biases: np.ndarray,
        out: np.ndarray,
        part: int,
        parts: int,
    ) -> None:
        """`scale`, `behind` and `biases` are as in `attention.attend`. Threads share out the heads."""
        kept, heads = stores[layer], query.shape[1] // width
        values = kept.shape[1] // 2  # the column where they start
        group, centre = query.shape[1] // values, (biases.shape[1] - 1) // 2
        weights = uninitialised(heads, round_up(table.shape[1], LANES) + LANES, FLOAT)
        mine = share(len(query) * heads, part, parts)
        for row in range(mine.start // heads, -(-mine.stop // heads)):
            own = range(max(mine.start - row * heads, 0), min(mine.stop - row * heads, heads))
            first = max(lengths[row] - 1 - behind, 0)
            count, last = lengths[row] - first, lengths[row] - 1
            for j in range(0, count, 4):  # four keys share the work of summing across lanes
                a, b = table[row, first + j], table[row, min(first + j + 1, last)]
                c, d = table[row, min(first + j + 2, last)], table[row, min(first + j + 3, last)]
                for h in own:
                    sum_a, sum_b, sum_c, sum_d = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
                    column = np.uint32(h) // np.uint32(group) * width
                    for k in range(0, width, LANES):
                        q = load(query, row, h * width + k, width - k)
                        sum_a = multiply_add(q, load(kept, a, column + k, width - k), sum_a)
                        sum_b = multiply_add(q, load(kept, b, column + k, width - k), sum_b)
                        sum_c = multiply_add(q, load(kept, c, column + k, width - k), sum_c)
                        sum_d = multiply_add(q, load(kept, d, column + k, width - k), sum_d)
                    store(weights, h, j, LANES, four_totals(sum_a, sum_b, sum_c, sum_d) * scale)
            for h in own:
                if len(biases):
                    for j in range(count):
                        weights[h, j] += biases[h, min(centre + count - 1 - j, 2 * centre)]
                peak, mass = row_maximum(weights, h, count), splat(0.0)
                for j in range(0, count, LANES):
                    weight = exp(first_lanes(load(weights, h, j, LANES) - peak, count - j, -np.inf))
                    store(weights, h, j, LANES, weight)
                    mass = mass + weight
                factor = np.float32(1) / max(total(mass), np.float32(1))
                column = values + np.uint32(h) // np.uint32(group) * width
                for k in range(0, width, 4 * LANES):  # four sums at once hide each other's latency
                    sum_a, sum_b, sum_c, sum_d = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
                    at, n = column + k, width - k
                    for j in range(count):
                        cell, weight = table[row, first + j], splat(weights[h, j])
                        sum_a = multiply_add(load(kept, cell, at, n), weight, sum_a)
                        sum_b = multiply_add(load(kept, cell, at + LANES, n - LANES), weight, sum_b)
                        sum_c = multiply_add(load(kept, cell, at + 2 * LANES, n - 2 * LANES), weight, sum_c)
                        sum_d = multiply_add(load(kept, cell, at + 3 * LANES, n - 3 * LANES), weight, sum_d)
                    at = h * width + k
                    store(out, row, at, n, sum_a * factor)
                    store(out, row, at + LANES, n - LANES, sum_b * factor)
                    store(out, row, at + 2 * LANES, n - 2 * LANES, sum_c * factor)
                    store(out, row, at + 3 * LANES, n - 3 * LANES, sum_d * factor)

    # Code from the cache is linked by name, so two widths must not share one.
    attend_cached.__qualname__ += str(width)
    return kernel(attend_cached)
