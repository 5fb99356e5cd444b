"""The innermost step of a matrix product. This is the only file that names an instruction set.

A step multiplies 32-bit words, each of which holds one float32, two bfloat16, two int16 or four int8, and
adds the products within a word to that word's sum.
"""

from collections.abc import Callable

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types

from padless.kernels import processor
from padless.kernels.vectors import FLOATS, I8, I16, LANES, WORDS, call, fused_multiply_add, shuffle

Step = Callable[[IRBuilder, Value, Value, Value], Value]  # from the sums, the inputs and the weights

INSTRUCTIONS = processor.integer_instructions()
MANY_REGISTERS = processor.has("avx512bw")
# AVX2 multiplies int8 twice as fast if sums are kept in 16 bits. `quantise` sees to it that they fit.
NARROW_SUMS = INSTRUCTIONS == "AVX2"
# Most processors multiply unsigned bytes by signed ones, so weights are stored with this added.
WEIGHT_OFFSET = {"AVX2": 104, "NEON dot product": 0}.get(INSTRUCTIONS, 128)

SHORTS = ir.VectorType(I16, 2 * LANES)
# How many words one instruction takes.
REGISTER = {"AVX-VNNI": 8, "AVX2": 8, "NEON dot product": 4}.get(INSTRUCTIONS, LANES)
BYTE_PAIRS, SHORT_PAIRS = "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"
if MANY_REGISTERS and INSTRUCTIONS == "AVX2":  # AVX-512 without VNNI has them at twice the width
    REGISTER = LANES
    BYTE_PAIRS, SHORT_PAIRS = "llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"


def _by_register(builder: IRBuilder, emit: Callable[..., Value], *vectors: Value) -> Value:
    """Apply an instruction to each register's piece of the vectors."""
    lanes = REGISTER
    pieces = [
        emit(*(shuffle(builder, vector, vector, range(start, start + lanes)) for vector in vectors))
        for start in range(0, LANES, lanes)
    ]
    while len(pieces) > 1:
        lanes *= 2
        pieces = [shuffle(builder, pieces[i], pieces[i + 1], range(lanes)) for i in range(0, len(pieces), 2)]
    return pieces[0]


def _as(builder: IRBuilder, number: ir.IntType, words: Value) -> Value:
    return builder.bitcast(words, ir.VectorType(number, words.type.count * 32 // number.width))


def _in_order(builder: IRBuilder, sums: Value) -> Value:
    """An empty instruction. Without it LLVM regroups the additions, and runs out of registers."""
    return builder.asm(ir.FunctionType(sums.type, [sums.type]), "", "=v,0", [sums], side_effect=True)


def _portable(builder: IRBuilder, bits: int, sums: Value, inputs: Value, weights: Value) -> Value:
    kind, rest = sums.type, 32 - bits
    widen_weights = builder.lshr if bits == 8 else builder.ashr
    for shift in range(0, 32, bits):
        left = builder.ashr(builder.shl(inputs, kind(shift)), kind(rest))
        right = widen_weights(builder.shl(weights, kind(shift)), kind(rest))
        sums = builder.add(sums, builder.mul(left, right))
    return sums


def _int8(builder: IRBuilder, sums: Value, inputs: Value, weights: Value) -> Value:
    def emit(sums: Value, inputs: Value, weights: Value) -> Value:
        if "VNNI" in INSTRUCTIONS:
            return call(
                builder, f"llvm.x86.avx512.vpdpbusd.{32 * REGISTER}", sums.type, sums, weights, inputs
            )
        factors = _as(builder, I8, weights), _as(builder, I8, inputs)
        if NARROW_SUMS:  # a word holds two sums, which may wrap around on the way
            halves = _as(builder, I16, sums)
            pairs = call(builder, BYTE_PAIRS, halves.type, *factors)
            return _in_order(builder, builder.bitcast(builder.add(halves, pairs), sums.type))
        if "NEON" in INSTRUCTIONS:
            return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, *factors)
        return _portable(builder, 8, sums, inputs, weights)

    return _by_register(builder, emit, sums, inputs, weights)


def _int16(builder: IRBuilder, sums: Value, inputs: Value, weights: Value) -> Value:
    def emit(sums: Value, inputs: Value, weights: Value) -> Value:
        if "VNNI" in INSTRUCTIONS:
            # No sum saturates. But for Intel's processors, LLVM would split plain vpdpwssd in two.
            return call(
                builder, f"llvm.x86.avx512.vpdpwssds.{32 * REGISTER}", sums.type, sums, weights, inputs
            )
        if INSTRUCTIONS == "AVX2":
            factors = _as(builder, I16, weights), _as(builder, I16, inputs)
            pairs = call(builder, SHORT_PAIRS, sums.type, *factors)
            return _in_order(builder, builder.add(sums, pairs))
        return _portable(builder, 16, sums, inputs, weights)

    return _by_register(builder, emit, sums, inputs, weights)


def _bfloat16(builder: IRBuilder, sums: Value, inputs: Value, weights: Value) -> Value:
    if processor.native_bfloat16():
        return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, sums, inputs, weights)
    sums = _float32(builder, sums, *(builder.and_(x, WORDS(-0x10000)) for x in (inputs, weights)))
    return _float32(builder, sums, *(builder.shl(x, WORDS(16)) for x in (inputs, weights)))


def _float32(builder: IRBuilder, sums: Value, inputs: Value, weights: Value) -> Value:
    return fused_multiply_add(
        builder, builder.bitcast(inputs, FLOATS), builder.bitcast(weights, FLOATS), sums
    )


def widen(builder: IRBuilder, sums: Value, narrow: Value) -> Value:
    """Add both 16-bit sums of each word to its 32-bit sum."""
    return _int16(builder, sums, narrow, builder.bitcast(SHORTS(1), WORDS))


STEPS: dict[types.Type, Step] = {
    types.int8: _int8,
    types.int16: _int16,
    types.uint16: _bfloat16,
    types.float32: _float32,
}
