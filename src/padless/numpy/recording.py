"""Noting the kernel calls that the wiring makes, so that later calls need no Python between two kernels.

A small model's kernels take about as long as Python takes to call them, and threads would queue for Python's
lock. So the wiring runs once on placeholders, and `kernels.replay` repeats its calls on real arrays. Given
real arrays, the same parts call their kernels at once.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

import numba
import numpy as np
from numpy.typing import DTypeLike

from padless.host import threads
from padless.kernels import elementwise
from padless.kernels.compiler import Kernel, address_of
from padless.kernels.memory import OPERAND_WORDS, unpack_and_call
from padless.kernels.replay import WORK_FOR_A_THREAD, replay
from padless.numpy.crew import MOST_THREADS, crew

Argument: TypeAlias = np.ndarray | int | float | bool
WORK_FOR_A_NUMBER = 50  # of a kernel that passes over each number once or twice


class Call(NamedTuple):
    kernel: Kernel
    arguments: tuple[Argument, ...]  # the first is an array
    fixed_work: int
    work_for_a_row: int  # of that first argument


class Placeholder(np.ndarray):
    """Stands for an array while calls are noted. It has that array's type and width, and no rows."""

    calls: list[Call]
    rows_from: int  # which input has as many rows
    derived: dict[str, tuple[np.ndarray, ...]]  # what was worked out from it, for other parts to use again

    @classmethod
    def of(cls, calls: list[Call], rows_from: int, shape: tuple[int, ...], dtype: DTypeLike) -> "Placeholder":
        made = np.empty((0, *shape), dtype).view(cls)
        made.calls, made.rows_from, made.derived = calls, rows_from, {}
        return made

    def __mul__(self, other: np.ndarray) -> np.ndarray:  # type: ignore[override]
        out = rows_like(self, self.shape[1])
        launch(elementwise.product, self, other, out)
        return out


def rows_like(x: np.ndarray, width: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Room for a kernel's result, with a row for each of x's."""
    if isinstance(x, Placeholder):
        return Placeholder.of(x.calls, x.rows_from, (width,), dtype)
    return np.empty((len(x), width), dtype)


def launch(kernel: Kernel, x: np.ndarray, *others: Argument, work: tuple[int, int] | None = None) -> None:
    """Call a kernel whose last two arguments say which thread's part it does; or note the call.

    `work` is how much there is in all, and how much more for each row of x. See `WORK_FOR_A_THREAD`.
    """
    if isinstance(x, Placeholder):
        x.calls.append(Call(kernel, (x, *others), *(work or (0, WORK_FOR_A_NUMBER * x.shape[1]))))
    else:
        kernel(x, *others, 0, 1)


@dataclass(frozen=True)
class Recording:
    """It must be called with contiguous arrays of the types and widths that it was made with."""

    calls: list[Call]  # they hold on to the weights, which the tables know only by address
    tables: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # the first arguments of `kernels.replay`
    replay: Callable[..., bool]  # compiled for these types, so that Numba need not work them out each time
    outputs: list[Placeholder]
    fewest_rows_to_share: int
    threads: int

    @classmethod
    def of(
        cls, function: Callable[..., Sequence[np.ndarray]], examples: Sequence[np.ndarray], most_threads: int
    ) -> "Recording":
        calls: list[Call] = []
        inputs = [
            Placeholder.of(calls, number, one.shape[1:], one.dtype) for number, one in enumerate(examples)
        ]
        outputs = [one for one in function(*inputs) if isinstance(one, Placeholder)]
        fewest = min(-((call.fixed_work - 2 * WORK_FOR_A_THREAD) // call.work_for_a_row) for call in calls)
        tables, arrays = _tables(calls, [*inputs, *outputs]), tuple(map(np.asarray, [*inputs, *outputs]))
        compiled = replay.compile(tuple(map(numba.typeof, (*tables, arrays, crew().board, 1))))
        return cls(calls, tables, compiled, outputs, fewest, min(most_threads, MOST_THREADS))

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        outputs = [np.empty((len(inputs[one.rows_from]), one.shape[1]), one.dtype) for one in self.outputs]
        helpers, count = crew(), 1
        if len(inputs[0]) >= self.fewest_rows_to_share and not threads.is_sharing.get():
            count = self.threads
            helpers.call_up(count)
        if not self.replay(*self.tables, (*inputs, *outputs), helpers.board, count):
            raise MemoryError
        return outputs


def _tables(
    calls: list[Call], given: list[Placeholder]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A temporary array's room is used again after the last call that names it, while it is in the cache."""
    last_call = {id(argument): place for place, call in enumerate(calls) for argument in call.arguments}
    numbers = {id(one): number for number, one in enumerate(given)}
    operands = [_operand(one) for one in given]
    free: defaultdict[object, list[int]] = defaultdict(list)
    temporaries, costs = [], []
    instructions = np.zeros((len(calls), 2 + max(len(call.arguments) for call in calls)), np.int64)

    def number_of(argument: Argument) -> int:
        if id(argument) in numbers:
            return numbers[id(argument)]
        if isinstance(argument, Placeholder) and free[_kind(argument)]:
            return numbers.setdefault(id(argument), free[_kind(argument)].pop())
        if isinstance(argument, Placeholder):
            temporaries.append((len(operands), argument.rows_from, argument.shape[1] * argument.itemsize))
        operands.append(_operand(argument))
        return numbers.setdefault(id(argument), len(operands) - 1)

    for place, call in enumerate(calls):
        own = [number_of(argument) for argument in call.arguments]
        instructions[place, : 2 + len(own)] = *_addresses(call), *own
        costs.append((own[0], call.fixed_work, call.work_for_a_row))
        for number, argument in dict(zip(own, call.arguments, strict=True)).items():
            if (
                isinstance(argument, Placeholder)
                and number >= len(given)
                and last_call[id(argument)] == place
            ):
                free[_kind(argument)].append(number)
    return instructions, np.array(costs), np.array(operands), np.array(temporaries, np.int64).reshape(-1, 3)


def _kind(temporary: Placeholder) -> object:
    return temporary.rows_from, temporary.shape, temporary.dtype


def _operand(argument: Argument) -> list[int]:
    if isinstance(argument, np.ndarray):
        assert argument.flags.c_contiguous
        words = [argument.ctypes.data, *argument.shape]
    else:
        words = [int(np.float64(argument).view(np.int64)) if isinstance(argument, float) else int(argument)]
    return words + [0] * (OPERAND_WORDS - len(words))


def _addresses(call: Call) -> tuple[int, int]:
    arguments = [np.asarray(one) if isinstance(one, Placeholder) else one for one in (*call.arguments, 0, 1)]
    kinds = tuple(map(call.kernel.typeof_pyval, arguments))
    return _addresses_for(call.kernel, kinds)


@cache
def _addresses_for(kernel: Kernel, kinds: tuple[numba.types.Type, ...]) -> tuple[int, int]:
    named = numba.types.TypeRef(numba.types.Tuple(kinds))
    return address_of(unpack_and_call, (named, *[numba.int64] * 5)), address_of(kernel, kinds)
