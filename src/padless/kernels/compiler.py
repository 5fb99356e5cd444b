"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

# No fast-math: a row's result must not depend on how the compiler regroups a sum.
OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled on first use and cached on disk: beside the source, or else in the user's cache folder."""
    try:
        return numba.njit(function, cache=True, **OPTIONS)
    except RuntimeError:  # neither is writable
        return numba.njit(function, **OPTIONS)


def helper(function: Callable[..., Any]) -> Any:
    """A piece of a kernel. It allocates nothing, so it is spared the counting of references."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, _nrt=False, **OPTIONS)
