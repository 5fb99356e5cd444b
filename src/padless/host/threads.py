"""The one pool of threads that every model in a process shares."""

import contextvars
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 1024  # they are started only as they are needed

# True within `together`, where every core has work of its own and none can help inside a product.
is_sharing = contextvars.ContextVar("is_sharing", default=False)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so it gets a pool of its own."""
    return ThreadPoolExecutor(MOST_THREADS, "padless")


def start(work: Callable[..., Result], *arguments: object) -> Future[Result]:
    return _pool(os.getpid()).submit(work, *arguments)


def together(work: Callable[[], None], threads: int, stop: Callable[[], None]) -> None:
    """Run `work` on this thread and on `threads - 1` others, which share out one job among them.

    `stop` must make them all end soon. It is called when one fails, or on Ctrl-C.
    """

    def guarded() -> None:
        try:
            work()
        except BaseException:
            stop()
            raise

    if threads <= 1:
        return work()
    before = is_sharing.set(True)
    others = [start(contextvars.copy_context().run, guarded) for _ in range(threads - 1)]
    try:
        work()
        for other in others:
            other.result()
    except BaseException:
        stop()
        wait(others)
        raise
    finally:
        is_sharing.reset(before)
    return None


def map_in_threads(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    waiting, results = deque(enumerate(items)), {}

    def take_turns() -> None:
        while True:
            try:
                number, item = waiting.popleft()
            except IndexError:
                return
            results[number] = work(item)

    together(take_turns, min(threads, len(items)), waiting.clear)
    return [results[number] for number in range(len(items))]
