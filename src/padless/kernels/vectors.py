"""Vectors of 16 numbers for Numba, so that kernels say outright what runs on the vector units.

LLVM maps a vector to one AVX-512 register, two of AVX2 or four of NEON. NumPy has no bfloat16, so an array
of uint16 stands for one. Whatever an array holds, `load` gives float32 and `store` takes it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
FLOATS, WORDS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, FLOATS if kind.dtype == types.float32 else WORDS)


floats, words = Vector(types.float32), Vector(types.uint32)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(picks))(picks))


def repeat(builder: Any, scalar: Any) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, I32(0))
    return shuffle(builder, one, one, [0] * LANES)


def address(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any) -> Any:
    """Of `array[row, column]`, unchecked. An array with one axis is a single row."""
    array = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, array, [row, column][-kind.ndim :])


def _lanewise(emit: Callable[..., Any], count: int, result: Any = None) -> Any:
    """An operation on `count` vectors of one kind, where a scalar stands for a vector of copies."""

    def typed(*kinds: Any) -> Any:
        vector = next((kind for kind in kinds if isinstance(kind, Vector)), floats)

        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            vectors = (
                arg if kind == vector else repeat(builder, context.cast(builder, arg, kind, vector.dtype))
                for kind, arg in zip(kinds, args, strict=True)
            )
            return emit(builder, *vectors)

        return (result or vector)(*kinds), generate

    by_count = {
        1: lambda _, a: typed(a),
        2: lambda _, a, b: typed(a, b),
        3: lambda _, a, b, c: typed(a, b, c),
        4: lambda _, a, b, c, d: typed(a, b, c, d),
    }
    return intrinsic(by_count[count])


def _operator(function: Any, on_floats: str, on_words: str) -> None:
    apply = _lanewise(lambda ir_, a, b: getattr(ir_, on_floats if a.type == FLOATS else on_words)(a, b), 2)

    def on_vectors(a, b):  # type: ignore[no-untyped-def]  # Numba wants these two signatures equal
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) or isinstance(b, Vector) else None

    overload(function, jit_options={"forceinline": True})(on_vectors)


_operator(operator.add, "fadd", "add")
_operator(operator.sub, "fsub", "sub")
_operator(operator.mul, "fmul", "mul")
_operator(operator.truediv, "fdiv", "udiv")


def _greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered(">", a, b)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_greater(builder, b, a), b, a)  # a NaN in `a` stays


def _fold(builder: Any, vector: Any, combine: Callable[..., Any]) -> Any:
    while (half := vector.type.count // 2) > 0:
        low, high = (shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
        vector = combine(builder, low, high)
    return builder.extract_element(vector, I32(0))


def fused_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, "llvm.fmuladd.v16f32", FLOATS, a, b, c)


def _lanes_above(builder: Any, a: Any, b: Any) -> Any:
    return builder.zext(builder.bitcast(_greater(builder, a, b), I16), I64)


def _hadamard(builder: Any, a: Any) -> Any:
    for distance in 1, 2, 4, 8:
        signs = FLOATS([-1.0 if n & distance else 1.0 for n in range(LANES)])
        a = fused_multiply_add(
            builder, a, signs, shuffle(builder, a, a, [n ^ distance for n in range(LANES)])
        )
    return a


def _half_totals(builder: Any, a: Any) -> Any:
    for distance in 4, 2, 1:
        partner = shuffle(builder, a, a, [n ^ distance for n in range(LANES)])
        a = builder.fadd(a, partner) if a.type == FLOATS else builder.add(a, partner)
    return a


def _four_totals(builder: Any, *vectors: Any) -> Any:
    def add(a: Any, b: Any, first: list[int], second: list[int]) -> Any:
        return builder.fadd(shuffle(builder, a, b, first), shuffle(builder, a, b, second))

    a, b, c, d = (add(one, one, [*range(8)], [*range(8, 16)]) for one in vectors)
    neighbours = [0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15]
    halves = add(add(a, b, *neighbours), add(c, d, *neighbours), *neighbours)
    totals = add(halves, halves, [0, 1, 2, 3], [4, 5, 6, 7])
    return shuffle(builder, totals, totals, [n % 4 for n in range(LANES)])


half_totals = _lanewise(_half_totals, 1)  # in each lane, the sum of its half of the vector
four_totals = _lanewise(_four_totals, 4)  # of four vectors, in the first four lanes
hadamard = _lanewise(_hadamard, 1)  # four times an orthogonal map that mixes all lanes equally
splat = _lanewise(lambda _, a: a, 1)
absolute = _lanewise(lambda builder, a: call(builder, "llvm.fabs.v16f32", FLOATS, a), 1)
square_root = _lanewise(lambda builder, a: call(builder, "llvm.sqrt.v16f32", FLOATS, a), 1)
maximum = _lanewise(_maximum, 2)
multiply_add = _lanewise(fused_multiply_add, 3)
if_greater = _lanewise(lambda builder, a, b, yes, no: builder.select(_greater(builder, a, b), yes, no), 4)
lanes_above = _lanewise(_lanes_above, 2, types.int64)  # a bit for each
total = _lanewise(lambda builder, a: _fold(builder, a, ir.IRBuilder.fadd), 1, types.float32)
largest = _lanewise(lambda builder, a: _fold(builder, a, _maximum), 1, types.float32)
count_from = _lanewise(lambda builder, a: builder.fadd(a, FLOATS([float(n) for n in range(LANES)])), 1)
swap_pairs = _lanewise(lambda builder, a: shuffle(builder, a, a, [n ^ 1 for n in range(LANES)]), 1)
as_words = _lanewise(lambda builder, a: builder.bitcast(a, WORDS), 1, words)
as_floats = _lanewise(lambda builder, a: builder.bitcast(a, FLOATS), 1, floats)
to_floats = _lanewise(lambda builder, a: builder.sitofp(a, FLOATS), 1, floats)
to_words = _lanewise(lambda builder, a: builder.fptosi(a, WORDS), 1, words)
xor_shift = _lanewise(lambda builder, a, bits: builder.xor(a, builder.lshr(a, bits)), 2)

first_word = _lanewise(lambda builder, a: builder.extract_element(a, I32(0)), 1, types.int32)
last_word = _lanewise(lambda builder, a: builder.extract_element(a, I32(LANES - 1)), 1, types.int32)

ROUNDER = 1.5 * 2**23  # adding it to a small float leaves the nearest whole number in the low bits


def _to_float32(builder: Any, dtype: Any, stored: Any) -> Any:
    if dtype == types.uint16:
        return builder.bitcast(builder.shl(builder.zext(stored, WORDS), WORDS(16)), FLOATS)
    return stored if dtype == types.float32 else builder.sitofp(stored, FLOATS)


def _from_float32(builder: Any, dtype: Any, vector: Any) -> Any:
    if dtype == types.uint16:
        rounded = builder.lshr(builder.add(builder.bitcast(vector, WORDS), WORDS(0x8000)), WORDS(16))
        return builder.trunc(rounded, ir.VectorType(I16, LANES))
    if dtype in (types.int8, types.int16):
        rounded = builder.bitcast(builder.fadd(vector, FLOATS(ROUNDER)), WORDS)
        return builder.trunc(rounded, ir.VectorType(ir.IntType(dtype.bitwidth), LANES))
    return vector


def _place(context: Any, builder: Any, kind: Any, args: Any) -> tuple[Any, Any, Any, str]:
    """The address of a vector, whether all of it is wanted, which lanes are, and its type's name."""
    array, row, column, count = args[:4]
    element = context.get_data_type(kind.dtype)
    pointer = address(context, builder, kind, array, row, column)
    wanted = builder.icmp_signed("<", WORDS(list(range(LANES))), repeat(builder, builder.trunc(count, I32)))
    whole = builder.icmp_signed(">=", count, I64(LANES))
    vector = builder.bitcast(pointer, ir.VectorType(element, LANES).as_pointer())
    return vector, whole, wanted, f"v{LANES}{element.intrinsic_name}.p0"


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any, count: Any) -> Any:
    """`array[row, column:][:16]`, with zeros after the first `count` lanes."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer, whole, wanted, name = _place(context, builder, array, args)
        stored = ir.VectorType(context.get_data_type(array.dtype), LANES)
        found = cgutils.alloca_once(builder, stored)
        with builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(builder.load(pointer, align=1, typ=stored), found)
            with some_lanes:
                part = call(
                    builder, f"llvm.masked.load.{name}", stored, pointer, I32(1), wanted, stored(None)
                )
                builder.store(part, found)
        return _to_float32(builder, array.dtype, builder.load(found))

    return floats(array, types.intp, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, count: Any, vector: Any) -> Any:
    """Round the first `count` lanes to the array's type, and write them from `array[row, column]` on.

    `count` must not be the constant 1: LLVM 22 then writes that lane without narrowing it.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer, whole, wanted, name = _place(context, builder, array, args)
        stored = _from_float32(builder, array.dtype, args[4])
        with builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(stored, pointer, align=1)
            with some_lanes:
                call(builder, f"llvm.masked.store.{name}", ir.VoidType(), stored, pointer, I32(1), wanted)

    return types.none(array, types.intp, types.intp, types.intp, floats), generate


@intrinsic
def holds_integers(_: Any, array: Any) -> Any:
    """Known when a kernel is compiled. Those that stand for bfloat16 do not count."""
    answer = isinstance(array.dtype, types.Integer) and array.dtype.signed
    return types.boolean(array), lambda *_: ir.IntType(1)(answer)
