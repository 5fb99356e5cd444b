"""The innermost loops of the matrix products: one tile of sums, held in registers."""

from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from padless.kernels.steps import MANY_REGISTERS, NARROW_SUMS, STEPS, widen
from padless.kernels.vectors import FLOATS, I8, I32, I64, LANES, WORDS, address, call, repeat, shuffle

TILE_ROWS, PANEL = (6, 4 * LANES) if MANY_REGISTERS else (4, LANES)  # a linear layer's rows and outputs
BLOCK = 8  # steps. Rows are filled up to whole blocks, and narrow sums are widened after each
FETCHING_TILES = 4  # this many tiles share the job of asking memory for the weights that come next


def _moved(builder: IRBuilder, pointer: Value, words: Value | int, kind: ir.Type = I32) -> Value:
    """A pointer to the `kind` that lies this many words further on."""
    distance = I64(words) if isinstance(words, int) else words
    return builder.bitcast(
        builder.gep(builder.bitcast(pointer, I32.as_pointer()), [distance]), kind.as_pointer()
    )


def _load(builder: IRBuilder, pointer: Value, words: Value | int, kind: ir.Type = I32) -> Value:
    return builder.load(_moved(builder, pointer, words, kind), align=1)


def _store(builder: IRBuilder, pointer: Value, words: int, vector: Value) -> None:
    builder.store(vector, _moved(builder, pointer, words, vector.type), align=1)


class _Sums:
    """A register for each row and each vector of columns."""

    def __init__(self, builder: IRBuilder, rows: int, width: int, dtype: types.Type) -> None:
        self.builder, self.step, self.columns = builder, STEPS[dtype], range(0, width, LANES)
        self.kind = WORDS if dtype in (types.int8, types.int16) else FLOATS
        self.registers = {
            (r, c): cgutils.alloca_once(builder, self.kind) for r in range(rows) for c in self.columns
        }

    def __getitem__(self, place: tuple[int, int]) -> Value:
        return self.builder.load(self.registers[place])

    def __setitem__(self, place: tuple[int, int], vector: Value) -> None:
        self.builder.store(vector, self.registers[place])

    def add(self, inputs: list[Value], weights: Value) -> None:
        """One step, from pointers to a word for each row and to a word for each column."""
        vectors = {c: _load(self.builder, weights, c, WORDS) for c in self.columns}
        for r, pointer in enumerate(inputs):
            word = repeat(self.builder, _load(self.builder, pointer, 0))
            for c in self.columns:
                self[r, c] = self.step(self.builder, self[r, c], word, vectors[c])


def linear_tile(rows: int) -> Any:
    """A product of this many quantised rows with one panel of weights."""

    @intrinsic
    def multiply(_: Any, out: Any, inputs: Any, panels: Any, at: Any) -> Any:
        """With `at` (row, column, top, ahead, blocks): `out[:, column:] = inputs[row:] @ panels[top:]`.

        Past the last input, that one is repeated. Memory is asked for some of `panels[ahead:]`.
        """
        has_starts = inputs.dtype == types.int8  # a word after each run of steps; see `quantise`
        is_narrow = has_starts and NARROW_SUMS

        def generate(context: Any, builder: IRBuilder, _: Any, args: Any) -> None:
            row, column, top, ahead, blocks = cgutils.unpack_tuple(builder, args[3])
            last = builder.sub(
                builder.extract_value(context.make_array(inputs)(context, builder, args[1]).shape, 0), I64(1)
            )
            numbers = [
                call(builder, "llvm.smin.i64", I64, builder.add(row, I64(r)), last) for r in range(rows)
            ]
            left = [address(context, builder, inputs, args[1], number, I64(0)) for number in numbers]
            right, soon = (address(context, builder, panels, args[2], k, I64(0)) for k in (top, ahead))
            results = [address(context, builder, out, args[0], I64(r), column) for r in range(rows)]
            sums = _Sums(builder, rows, PANEL, inputs.dtype)

            def start_from(word: Value) -> None:
                for r, c in sums.registers:
                    sums[r, c] = (
                        repeat(builder, _load(builder, left[r], word)) if has_starts else sums.kind(None)
                    )

            if is_narrow:
                for r, c in sums.registers:
                    _store(builder, results[r], c, WORDS(None))
            else:
                start_from(builder.mul(blocks, I64(BLOCK)))
            with cgutils.for_range(builder, blocks) as block:
                first = builder.mul(block.index, I64(BLOCK + 1 if is_narrow else BLOCK))
                words = [_moved(builder, pointer, first) for pointer in left]
                weights = _moved(builder, right, builder.mul(block.index, I64(BLOCK * PANEL)))
                fetched = _moved(
                    builder, soon, builder.mul(block.index, I64(BLOCK * PANEL // FETCHING_TILES))
                )
                if is_narrow:
                    start_from(builder.add(first, I64(BLOCK)))
                for k in range(BLOCK):
                    if (word := k * PANEL // FETCHING_TILES) % LANES == 0:
                        line = _moved(builder, fetched, word, I8)
                        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(2), I32(1))
                    sums.add(
                        [_moved(builder, pointer, k) for pointer in words],
                        _moved(builder, weights, k * PANEL),
                    )
                if is_narrow:
                    for r, c in sums.registers:
                        _store(
                            builder,
                            results[r],
                            c,
                            widen(builder, _load(builder, results[r], c, WORDS), sums[r, c]),
                        )
            if not is_narrow:
                for r, c in sums.registers:
                    _store(builder, results[r], c, sums[r, c])

        return types.none(out, inputs, panels, types.UniTuple(types.intp, 5)), generate

    return multiply


ATTENTION_ROWS = 8 if MANY_REGISTERS else 4


@intrinsic
def attention_tile(_: Any, out: Any, start: Any, a: Any, b: Any, at: Any) -> Any:
    """With `at` (row, column, steps), for one tile of float32: `out = start + a[:, :steps] @ b[:steps]`.

    Every array must hold whole tiles. `start` may be a single row, and `a` may be transposed.
    """

    def generate(context: Any, builder: IRBuilder, _: Any, args: Any) -> None:
        row, column, steps = cgutils.unpack_tuple(builder, args[4])
        rows = [builder.add(row, I64(r)) for r in range(ATTENTION_ROWS)]
        sums = _Sums(builder, ATTENTION_ROWS, LANES, types.float32)
        for r, number in enumerate(rows):
            sums[r, 0] = _load(builder, address(context, builder, start, args[1], number, column), 0, FLOATS)
        with cgutils.for_range(builder, steps) as step:
            words = [address(context, builder, a, args[2], number, step.index) for number in rows]
            sums.add(words, address(context, builder, b, args[3], step.index, column))
        for r, number in enumerate(rows):
            _store(builder, address(context, builder, out, args[0], number, column), 0, sums[r, 0])

    return types.none(out, start, a, b, types.UniTuple(types.intp, 3)), generate


@intrinsic
def transpose(_: Any, source: Any, origin: Any, out: Any, to: Any) -> Any:
    """The 16 by 16 words from `source[origin]` on, transposed, go to `out[to]` and on. `to` counts in items.

    It works on four rows at a time, within groups of four lanes, which is cheap on every processor.
    """

    def generate(context: Any, builder: IRBuilder, _: Any, args: Any) -> None:
        def rows(kind: Any, array: Value, corner: Value) -> list[Value]:
            row, column = cgutils.unpack_tuple(builder, corner)
            return [
                address(context, builder, kind, array, builder.add(row, I64(r)), column) for r in range(LANES)
            ]

        def joined(first: Value, second: Value) -> Value:
            return shuffle(builder, first, second, range(2 * first.type.count))

        def mixed(a: Value, b: Value, picks: list[int]) -> Value:
            return shuffle(builder, a, b, [group + pick for group in range(0, LANES, 4) for pick in picks])

        sources, targets = rows(source, args[0], args[1]), rows(out, args[2], args[3])
        four = ir.VectorType(ir.FloatType(), 4)
        for column in range(0, LANES, 4):
            pieces = [_load(builder, pointer, column, four) for pointer in sources]
            a, b, c, d = (
                joined(joined(pieces[r], pieces[r + 4]), joined(pieces[r + 8], pieces[r + 12]))
                for r in range(4)
            )
            for k in 0, 2:
                top, bottom = (mixed(*pair, [k, 16 + k, k + 1, 17 + k]) for pair in ((a, b), (c, d)))
                _store(builder, targets[column + k], 0, mixed(top, bottom, [0, 1, 16, 17]))
                _store(builder, targets[column + k + 1], 0, mixed(top, bottom, [2, 3, 18, 19]))

    corner = types.UniTuple(types.intp, 2)
    return types.none(source, corner, out, corner), generate


@intrinsic
def store_word(_: Any, array: Any, row: Any, column: Any, word: Any) -> Any:
    """Write 32 bits from `array[row, column]` on, whatever the array holds."""

    def generate(context: Any, builder: IRBuilder, _: Any, args: Any) -> None:
        _store(builder, address(context, builder, array, *args[:3]), 0, builder.trunc(args[3], I32))

    return types.none(array, types.intp, types.intp, types.int64), generate


@intrinsic
def store_bytes(_: Any, array: Any, row: Any, column: Any, low: Any, high: Any) -> Any:
    """Write the lowest byte of each lane of two vectors, as 8 words.

    Word n takes lane n of each, and then lane n + 8 of each. That needs no shuffle, and each of a word's two
    narrow sums gets one half of the vectors.
    """

    def generate(context: Any, builder: IRBuilder, _: Any, args: Any) -> None:
        low, high = (builder.and_(vector, WORDS(0xFF)) for vector in args[3:])
        pairs = builder.or_(low, builder.shl(high, WORDS(8)))
        first, second = (shuffle(builder, pairs, pairs, range(start, start + 8)) for start in (0, 8))
        packed = builder.or_(first, builder.shl(second, second.type(16)))
        _store(builder, address(context, builder, array, *args[:3]), 0, packed)

    return types.none(array, types.intp, types.intp, low, high), generate
