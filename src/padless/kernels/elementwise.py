"""Arithmetic on each number alone."""

import numpy as np

from padless.kernels.compiler import kernel
from padless.kernels.maths import share
from padless.kernels.vectors import LANES, load, store


@kernel
def product(a: np.ndarray, b: np.ndarray, out: np.ndarray, part: int, parts: int) -> None:
    width = out.shape[1]
    for row in share(len(out), part, parts):
        for c in range(0, width, LANES):
            store(out, row, c, width - c, load(a, row, c, width - c) * load(b, row, c, width - c))
