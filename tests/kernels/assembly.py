"""Prints, as JSON, the assembly of the kernels named on the command line. It runs none of them.

So NUMBA_CPU_NAME and NUMBA_CPU_FEATURES may describe a better processor than this one. NUMBA_CACHE_DIR must
be empty, because Numba has no assembly for cached code.
"""

import json
import sys

import numba
from numba import float32, float64, int64

from padless.kernels.attention import attend
from padless.kernels.linear import multiply
from padless.kernels.quantise import DTYPES

ROW, MATRIX, OFFSETS = float32[::1], float32[:, ::1], int64[::1]


def assembly(name):
    if name == "attention":
        rules = int64, float64, int64, int64
        kernel, kinds = attend, (MATRIX, MATRIX, MATRIX, OFFSETS, OFFSETS, *rules, MATRIX)
    else:
        stored = numba.from_dtype(DTYPES[name])[:, ::1]
        kernel, kinds = multiply, (stored, MATRIX, stored, ROW, ROW, int64)
    kinds = *kinds, MATRIX, int64, int64
    kernel.compile(kinds)
    return kernel.inspect_asm(kinds)


if __name__ == "__main__":
    print(json.dumps({name: assembly(name) for name in sys.argv[1:]}))
