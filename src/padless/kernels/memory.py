"""Memory by its address: what threads share while kernels run, and calls whose target is known only then."""

from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from padless.kernels.compiler import kernel
from padless.kernels.vectors import I64, address

# An operand is a row of a table: an array's address and then its shape, or the bits of a number.
OPERAND_WORDS = 4


@intrinsic
def atomic_load(_: Any, array: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: IRBuilder, _: Any, args: Any) -> Value:
        return builder.load_atomic(address(context, builder, array, *args), "acquire", 8)

    return types.int64(array, types.intp, types.intp), generate


@intrinsic
def atomic_store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: IRBuilder, _: Any, args: Any) -> None:
        builder.store_atomic(args[3], address(context, builder, array, *args[:3]), "release", 8)

    return types.none(array, types.intp, types.intp, types.int64), generate


@intrinsic
def compare_and_swap(_: Any, array: Any, row: Any, column: Any, old: Any, new: Any) -> Any:
    """Whether the word was `old`, in which case it is now `new`."""

    def generate(context: Any, builder: IRBuilder, _: Any, args: Any) -> Value:
        pointer = address(context, builder, array, *args[:3])
        return builder.extract_value(builder.cmpxchg(pointer, args[3], args[4], "acq_rel", "acquire"), 1)

    return types.boolean(array, types.intp, types.intp, types.int64, types.int64), generate


@intrinsic
def call_c(_: Any, function: Any) -> Any:
    """Call the C function at this address, which takes no arguments."""

    def generate(context: Any, builder: IRBuilder, _: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], ir.FunctionType(ir.VoidType(), []).as_pointer()), [])

    return types.none(types.int64), generate


@intrinsic
def describe(_: Any, arrays: Any, operands: Any) -> Any:
    """Write a tuple of arrays to the first rows of a table of operands."""

    def generate(context: Any, builder: IRBuilder, _: Any, args: Any) -> None:
        for row, (kind, one) in enumerate(zip(arrays, cgutils.unpack_tuple(builder, args[0]), strict=True)):
            array = context.make_array(kind)(context, builder, one)
            words = builder.ptrtoint(array.data, I64), *cgutils.unpack_tuple(builder, array.shape)
            for column, word in enumerate(words):
                builder.store(word, address(context, builder, operands, args[1], I64(row), I64(column)))

    return types.none(arrays, operands), generate


def _word(builder: IRBuilder, start: Value, place: Value) -> Value:
    return builder.load(builder.gep(builder.inttoptr(start, I64.as_pointer()), [place]))


def _operand(context: Any, builder: IRBuilder, kind: types.Type, operands: Value, number: Value) -> Value:
    first = builder.mul(number, I64(OPERAND_WORDS))
    words = [_word(builder, operands, builder.add(first, I64(n))) for n in range(OPERAND_WORDS)]
    if kind == types.float64:
        return builder.bitcast(words[0], ir.DoubleType())
    if not isinstance(kind, types.Array):
        return context.cast(builder, words[0], types.int64, kind)
    array, shape = context.make_array(kind)(context, builder), words[1 : 1 + kind.ndim]
    strides = [I64(kind.dtype.bitwidth // 8)]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    data = builder.inttoptr(words[0], array.data.type)
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


def _call_kernel(
    context: Any, builder: IRBuilder, at: Value, result: types.Type, kinds: Any, args: Any
) -> Any:
    convention = context.call_conv
    function = builder.inttoptr(at, convention.get_function_type(result, kinds).as_pointer())
    return convention.call_function(builder, function, result, kinds, args)


@intrinsic
def _call_unpacked(
    _: Any, kinds: Any, function: Any, numbers: Any, operands: Any, part: Any, parts: Any
) -> Any:
    def generate(context: Any, builder: IRBuilder, _: Any, args: Any) -> Value:
        wanted = tuple(kinds.instance_type)
        values = [
            _operand(context, builder, kind, args[3], _word(builder, args[2], I64(place)))
            for place, kind in enumerate(wanted[:-2])
        ]
        status, _ = _call_kernel(context, builder, args[1], types.none, wanted, [*values, *args[4:]])
        return status.is_ok

    return types.boolean(kinds, *[types.int64] * 5), generate


@kernel
def unpack_and_call(kinds: object, function: int, numbers: int, operands: int, part: int, parts: int) -> bool:
    """Call the kernel at an address, with the operands whose `numbers` lie at another. False if it raised.

    It is compiled once for each list of argument types, which `kinds` stands for.
    """
    return _call_unpacked(kinds, function, numbers, operands, part, parts)


@intrinsic
def perform(_: Any, instruction: Any, operands: Any, part: Any, parts: Any) -> Any:
    """An instruction holds the addresses of `unpack_and_call` and of a kernel, and then the numbers."""

    def generate(context: Any, builder: IRBuilder, _: Any, args: Any) -> Value:
        unpacker, function = (_word(builder, args[0], I64(place)) for place in range(2))
        kinds = types.TypeRef(types.none), *[types.int64] * 5
        values = context.get_dummy_value(), function, builder.add(args[0], I64(16)), *args[1:]
        return _call_kernel(context, builder, unpacker, types.boolean, kinds, values)[1]

    return types.boolean(*[types.int64] * 4), generate
