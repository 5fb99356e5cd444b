"""Running a list of kernel calls with no Python between them, and with other threads' help inside each.

The thread that runs the list leads. It offers each helper a part of a call through that helper's row of the
`board`, does its own part, and takes back any offer that was not taken up. So it never waits for a helper
that is asleep or late.
"""

import numpy as np

from padless.kernels.compiler import helper, kernel
from padless.kernels.maths import round_up, uninitialised
from padless.kernels.memory import atomic_load, atomic_store, call_c, compare_and_swap, describe, perform

BOARD_WIDTH = 16  # words, so that no two threads share a line of the cache
IS_LED, CROWDED, YIELD = range(3)  # the first row's words. YIELD is the address of the system's call
STATE, INSTRUCTION, OPERANDS, PARTS = range(4)  # a helper's words
IDLE, OFFERED, TAKEN, FAILED = range(4)  # its states

WORK_FOR_A_THREAD = 400_000  # about three microseconds, in products of bytes
POLLS_BETWEEN_YIELDS, YIELDS_BEFORE_LEAVING = 4096, 400  # a helper leaves after about a millisecond
RUNS_ALONE_IF_CROWDED = 256  # when callers run side by side, helpers would only take their cores
BYTE = np.dtype(np.uint8)


@kernel
def replay(
    instructions: np.ndarray,
    costs: np.ndarray,
    template: np.ndarray,
    temporaries: np.ndarray,
    arrays: tuple[np.ndarray, ...],
    board: np.ndarray,
    threads: int,
) -> bool:
    """False if memory ran out. The table of operands is the `template`, with `arrays` as its first rows.

    A row of `costs` is an operand, and the work in all and for each of that operand's rows. A row of
    `temporaries` is an operand to allocate, another whose number of rows it takes, and the bytes in a row.
    """
    operands, size = template.copy(), 0
    describe(arrays, operands)
    for n in range(len(temporaries)):
        rows = operands[temporaries[n, 1], 1]
        operands[temporaries[n, 0], 0], operands[temporaries[n, 0], 1] = size, rows
        size += round_up(rows * temporaries[n, 2], 64)
    memory = uninitialised(1, size, BYTE)
    for n in range(len(temporaries)):
        operands[temporaries[n, 0], 0] += np.int64(memory.ctypes.data)

    leads = threads > 1 and compare_and_swap(board, 0, IS_LED, 0, 1)
    if threads > 1:
        atomic_store(
            board, 0, CROWDED, max(atomic_load(board, 0, CROWDED) - 1, 0) if leads else RUNS_ALONE_IF_CROWDED
        )
    table, went_well = np.int64(operands.ctypes.data), True
    for n in range(len(instructions)):
        rows = operands[costs[n, 0], 1]
        if rows and went_well:
            parts = min(
                max((costs[n, 1] + rows * costs[n, 2]) // WORK_FOR_A_THREAD, 1), threads if leads else 1
            )
            went_well = _lead(
                np.int64(instructions.ctypes.data) + n * instructions.strides[0], table, parts, board
            )
    if leads:
        atomic_store(board, 0, IS_LED, 0)
    return went_well and memory.size == size and len(operands) > 0  # naming them keeps them until now


@helper
def _lead(instruction: int, operands: int, parts: int, board: np.ndarray) -> bool:
    for part in range(1, parts):
        board[part, INSTRUCTION], board[part, OPERANDS], board[part, PARTS] = instruction, operands, parts
        atomic_store(board, part, STATE, OFFERED)
    went_well = perform(instruction, operands, 0, parts)
    for part in range(1, parts):
        if atomic_load(board, part, STATE) == OFFERED and compare_and_swap(board, part, STATE, OFFERED, IDLE):
            went_well &= perform(instruction, operands, part, parts)
    for part in range(1, parts):
        polls = 0
        while atomic_load(board, part, STATE) == TAKEN:
            polls += 1
            if polls % POLLS_BETWEEN_YIELDS == 0:
                call_c(board[0, YIELD])
        went_well &= atomic_load(board, part, STATE) != FAILED
    return went_well


@kernel
def assist(board: np.ndarray, part: int) -> None:
    """Take up offers until none has come for a while."""
    polls = 0
    while polls < POLLS_BETWEEN_YIELDS * YIELDS_BEFORE_LEAVING:
        polls += 1
        if atomic_load(board, part, STATE) == OFFERED and compare_and_swap(
            board, part, STATE, OFFERED, TAKEN
        ):
            went_well = perform(board[part, INSTRUCTION], board[part, OPERANDS], part, board[part, PARTS])
            atomic_store(board, part, STATE, IDLE if went_well else FAILED)
            polls = 0
        elif polls % POLLS_BETWEEN_YIELDS == 0:
            if atomic_load(board, 0, CROWDED):
                return
            call_c(board[0, YIELD])
