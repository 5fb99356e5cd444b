"""What this processor can do, as the kernel compiler sees it. `NUMBA_CPU_FEATURES` caps it."""

from functools import cache

from llvmlite import binding
from numba import config
from numba.core.codegen import get_host_cpu_features


@cache
def has(feature: str) -> bool:
    """By LLVM's name for the feature."""
    if config.CPU_FEATURES is not None:
        return f"+{feature}" in config.CPU_FEATURES.split(",")
    # LLVM may list no features for Apple's processors, all of which have dot products.
    is_apples = feature == "dotprod" and binding.get_host_cpu_name().startswith("apple-m")
    return is_apples or f"+{feature}" in get_host_cpu_features().split(",")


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
