"""The innermost loop of every matrix product: one tile of sums held in registers.

A step multiplies 32-bit words, each of which holds one float32, two bfloat16 or four int8. This file is the
only one that names an instruction set.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from padless.kernels import processor
from padless.kernels.vectors import (
    FLOATS,
    I8,
    I16,
    I32,
    I64,
    LANES,
    WORDS,
    address,
    call,
    fused_multiply_add,
    repeat,
    shuffle,
)

INT8_INSTRUCTIONS = processor.int8_instructions()
# VNNI multiplies unsigned bytes by signed ones, so there the inputs are stored with this added.
INT8_SHIFT = 128 if "VNNI" in INT8_INSTRUCTIONS else 0
MANY_REGISTERS = processor.has("avx512f")


def _by_register(builder: Any, lanes: int, emit: Any, *vectors: Any) -> Any:
    """Apply an instruction that takes `lanes` words to each piece of the vectors."""
    pieces = [
        emit(*(shuffle(builder, vector, vector, range(start, start + lanes)) for vector in vectors))
        for start in range(0, LANES, lanes)
    ]
    while len(pieces) > 1:
        lanes *= 2
        pieces = [shuffle(builder, pieces[i], pieces[i + 1], range(lanes)) for i in range(0, len(pieces), 2)]
    return pieces[0]


def _int8_step(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    def as_bytes(vector: Any) -> Any:
        return builder.bitcast(vector, ir.VectorType(I8, 4 * vector.type.count))

    def vnni(sums: Any, a: Any, b: Any) -> Any:
        return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}", sums.type, sums, a, b)

    def avx2(sums: Any, a: Any, b: Any) -> Any:
        # With a's sign moved to b, two products sum to at most 2 * 127², which 16 bits hold unsaturated.
        a, b, shorts = as_bytes(a), as_bytes(b), ir.VectorType(I16, 16)
        size, signed = (call(builder, "llvm.x86.avx2.psign.b", a.type, x, a) for x in (a, b))
        pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, size, signed)
        return builder.add(sums, call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, shorts(1)))

    def neon(sums: Any, a: Any, b: Any) -> Any:
        return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, as_bytes(b), as_bytes(a))

    def portable(sums: Any, a: Any, b: Any) -> Any:
        for shift in 0, 8, 16, 24:
            left, right = (builder.ashr(builder.shl(x, WORDS(shift)), WORDS(24)) for x in (a, b))
            sums = builder.add(sums, builder.mul(left, right))
        return sums

    lanes, emit = {
        "AVX-512 VNNI": (16, vnni),
        "AVX-VNNI": (8, vnni),
        "AVX2": (8, avx2),
        "NEON dot product": (4, neon),
        "portable": (16, portable),
    }[INT8_INSTRUCTIONS]
    return _by_register(builder, lanes, emit, sums, a, b)


def _bfloat16_step(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    if processor.native_bfloat16():
        return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, sums, a, b)
    sums = _float32_step(builder, sums, *(builder.and_(x, WORDS(-0x10000)) for x in (a, b)))
    return _float32_step(builder, sums, *(builder.shl(x, WORDS(16)) for x in (a, b)))


def _float32_step(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    return fused_multiply_add(builder, builder.bitcast(a, FLOATS), builder.bitcast(b, FLOATS), sums)


STEPS = {types.int8: _int8_step, types.uint16: _bfloat16_step, types.float32: _float32_step}


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any, held: Any) -> Any:
    return builder.bitcast(address(context, builder, kind, array, row, column), held.as_pointer())


def tile_product(rows: int, vectors: int, *, fetch_ahead: bool = False) -> Any:
    """A product for tiles of `rows` by `vectors * 16`. Every array must hold whole tiles.

    With `fetch_ahead`, the tiles that use some rows of b each ask memory for a part of the rows that follow.
    """
    columns = range(0, vectors * LANES, LANES)

    @intrinsic
    def add_product(_: Any, out: Any, start: Any, a: Any, b: Any, places: Any, steps: Any) -> Any:
        """With `places` (r, i, k, c, s), and counting in words:

        `out[r:, c:] = start[r:, s:] + a[i:, :steps] @ b[k : k + steps, c:]`. `start` may be a single row.
        """
        per_word = 32 // a.dtype.bitwidth
        held = WORDS if a.dtype == types.int8 else FLOATS

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            out_row, a_row, b_row, column, start_column = cgutils.unpack_tuple(builder, args[4])

            def at(arg: int, row: Any, down: int, column: Any, along: int, holding: Any = held) -> Any:
                row, column = builder.add(row, I64(down)), builder.add(column, I64(along))
                if arg >= 2:  # a and b
                    column = builder.mul(column, I64(per_word))
                return _vector_at(context, builder, signature.args[arg], args[arg], row, column, holding)

            sums = {
                (r, c): cgutils.alloca_once_value(
                    builder, builder.load(at(1, out_row, r, start_column, c), align=1)
                )
                for r in range(rows)
                for c in columns
            }
            with cgutils.for_range(builder, args[5]) as step:
                k = builder.add(b_row, step.index)
                right = {c: builder.load(at(3, k, 0, column, c, WORDS), align=1) for c in columns}
                if fetch_ahead:
                    part = builder.urem(builder.udiv(a_row, I64(rows)), I64(vectors))
                    soon = at(3, builder.add(k, args[5]), 0, builder.mul(part, I64(LANES)), 0, I8)
                    call(builder, "llvm.prefetch.p0", ir.VoidType(), soon, I32(0), I32(2), I32(1))
                for r in range(rows):
                    left = repeat(builder, builder.load(at(2, a_row, r, step.index, 0, I32), align=1))
                    for c in columns:
                        builder.store(
                            STEPS[a.dtype](builder, builder.load(sums[r, c]), left, right[c]), sums[r, c]
                        )
            for (r, c), held_sum in sums.items():
                builder.store(builder.load(held_sum), at(0, out_row, r, column, c), align=1)

        return types.none(out, start, a, b, types.UniTuple(types.intp, 5), types.intp), generate

    return add_product


@intrinsic
def transpose(_: Any, source: Any, start: Any, out: Any) -> Any:
    """`out[start : start + 16, :16] = source[:16, start : start + 16].T`, in float32."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        places = [
            _vector_at(context, builder, source, args[0], I64(r), args[1], FLOATS) for r in range(LANES)
        ]
        rows = [builder.load(place, align=1) for place in places]
        half = LANES // 2
        riffles = [[start + n // 2 + n % 2 * LANES for n in range(LANES)] for start in (0, half)]
        for _ in range(4):  # four perfect shuffles of 256 numbers swap their row and column bits
            rows = [
                shuffle(builder, rows[r], rows[r + half], picks) for r in range(half) for picks in riffles
            ]
        for r, row in enumerate(rows):
            place = _vector_at(context, builder, out, args[2], builder.add(args[1], I64(r)), I64(0), FLOATS)
            builder.store(row, place, align=1)

    return types.none(source, types.intp, out), generate
