"""What this processor can do, as the kernel compiler sees it. `NUMBA_CPU_FEATURES` caps it."""

import platform
import sys
from functools import cache
from pathlib import Path

from numba import config
from numba.core.codegen import get_host_cpu_features

CPU_INFO = Path("/proc/cpuinfo")


@cache
def has(feature: str) -> bool:
    """By LLVM's name for the feature."""
    if config.CPU_FEATURES is not None:
        return f"+{feature}" in config.CPU_FEATURES.split(",")
    if feature == "dotprod" and _has_arm_dot_products():
        return True
    return f"+{feature}" in get_host_cpu_features().split(",")


def _has_arm_dot_products() -> bool:
    """LLVM does not list them on Linux, whose own name for them is `asimddp`, nor on Apple's processors."""
    if platform.machine() not in ("aarch64", "arm64"):
        return False
    return sys.platform == "darwin" or (CPU_INFO.exists() and b"asimddp" in CPU_INFO.read_bytes().split())


def int8_instructions() -> str:
    """The best instructions for int8 products. All of them give the same integers."""
    names = {
        "avx512vnni": "AVX-512 VNNI",
        "avxvnni": "AVX-VNNI",
        "avx2": "AVX2",
        "dotprod": "NEON dot product",
    }
    return next((name for feature, name in names.items() if has(feature)), "portable")


def native_bfloat16() -> bool:
    return has("avx512bf16")
