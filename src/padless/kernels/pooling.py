"""One vector for each packed sequence."""

import numpy as np

from padless.kernels.compiler import kernel
from padless.kernels.vectors import LANES, load, maximum, store


@kernel
def pool(x: np.ndarray, offsets: np.ndarray, first: bool, highest: bool, out: np.ndarray) -> None:
    """The first row, the highest value in each column, or else the mean."""
    for s in range(len(out)):
        count = 1 if first else offsets[s + 1] - offsets[s]
        for c in range(0, x.shape[1], LANES):
            n = x.shape[1] - c
            pooled = load(x, offsets[s], c, n)
            for row in range(offsets[s] + 1, offsets[s] + count):
                pooled = maximum(pooled, load(x, row, c, n)) if highest else pooled + load(x, row, c, n)
            store(out, s, c, n, pooled if highest else pooled / count)
