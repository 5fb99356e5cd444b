"""The threads that help inside a call's products, when a lone request would leave the other cores idle."""

import ctypes
import os
import sys
from concurrent.futures import Future
from functools import cache

import numpy as np

from padless.host import threads
from padless.kernels.maths import scratch
from padless.kernels.replay import BOARD_WIDTH, CROWDED, YIELD, assist

MOST_THREADS = 64


class Crew:
    def __init__(self) -> None:
        self.board = scratch(MOST_THREADS, BOARD_WIDTH, np.dtype(np.int64))
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        self.board[0, YIELD] = ctypes.cast(give_way, ctypes.c_void_p).value
        self.helpers: dict[int, Future[None]] = {}

    def call_up(self, count: int) -> None:
        """Have `count - 1` helpers on their way. They leave by themselves when there is no more work."""
        for part in range(1, count):
            helper = self.helpers.get(part)
            if (helper is None or helper.done()) and not self.board[0, CROWDED]:
                self.helpers[part] = threads.start(assist, self.board, part)


@cache
def crew() -> Crew:
    return Crew()


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=crew.cache_clear)
