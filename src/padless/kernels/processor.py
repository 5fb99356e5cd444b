"""What this processor can do, as the kernel compiler sees it. `NUMBA_CPU_FEATURES` caps it."""

from functools import cache

from llvmlite import binding
from numba import config
from numba.core.codegen import get_host_cpu_features

SUM_OF_PRODUCTS = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @sum_of_products(<16 x i8> %a, <16 x i8> %b) {
  %wide_a = sext <16 x i8> %a to <16 x i32>
  %wide_b = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %wide_a, %wide_b
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
"""


@cache
def has(feature: str) -> bool:
    """By LLVM's name for the feature."""
    if config.CPU_FEATURES is not None:
        return f"+{feature}" in config.CPU_FEATURES.split(",")
    if feature == "dotprod" and _has_arm_dot_products():
        return True
    return f"+{feature}" in get_host_cpu_features().split(",")


def _has_arm_dot_products() -> bool:
    """LLVM lists them on neither Linux nor macOS, but knows of them from the processor's name.

    So it is given a sum of products to compile. Naming the instruction would abort where it is missing.
    """
    triple = binding.get_process_triple()
    if not triple.startswith(("aarch64", "arm64")):
        return False
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    name, features = config.CPU_NAME or binding.get_host_cpu_name(), get_host_cpu_features()
    machine = binding.Target.from_triple(triple).create_target_machine(name, features)
    return "sdot" in machine.emit_assembly(
        binding.parse_assembly(f'target triple = "{triple}"{SUM_OF_PRODUCTS}')
    )


def integer_instructions() -> str:
    """The best instructions for products of int8 and int16."""
    names = {
        "avx512vnni": "AVX-512 VNNI",
        "avxvnni": "AVX-VNNI",
        "avx2": "AVX2",
        "dotprod": "NEON dot product",
    }
    return next((name for feature, name in names.items() if has(feature)), "portable")


def native_bfloat16() -> bool:
    return has("avx512bf16")
