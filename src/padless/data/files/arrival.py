"""An iterator's items in lists of as many as have arrived.

Nothing tells whether `next` will wait, perhaps for the answer to the item before. So another thread calls it.
"""

import gc
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextvars import copy_context
from itertools import islice
from queue import SimpleQueue
from types import FunctionType, GeneratorType, ModuleType
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")

PAUSE = 0.005  # seconds with no new item, after which those that have come are handed over
LONGEST_WAIT = 0.1  # seconds, however steadily they come
MOST_INSPECTED = 5000  # objects


class Stop(NamedTuple):
    """The reader has read a full block, or has come to the end."""

    is_end: bool
    error: BaseException | None = None


def in_lists(items: Iterable[Item], most: int) -> Iterator[list[Item]]:
    """Full lists, for items that are all there."""
    remaining = iter(items)
    while block := list(islice(remaining, most)):
        yield block


def as_they_arrive(items: Iterator[Item], most: int) -> Iterator[list[Item]]:
    """Full lists from a fast iterator, short ones from a slow one. Its error follows its last item."""
    # The first item is read here, so that a generator has opened whatever it reads from.
    for first in islice(items, 1):
        read = _in_this_thread if _holds_sqlite(items) else _in_another_thread
        yield from read(first, items, most)


def _in_another_thread(first: Item, items: Iterator[Item], most: int) -> Iterator[list[Item]]:
    arrived: SimpleQueue[Item | Stop] = SimpleQueue()
    wanted, stopped, closed = threading.Semaphore(0), threading.Event(), threading.Event()

    def read() -> None:
        count = 1
        try:
            while not closed.is_set():
                arrived.put(next(items))
                if (count := count + 1) % most == 0:
                    # A fast iterator rests while its block is answered, so the caller may use what it reads.
                    arrived.put(Stop(is_end=False))
                    stopped.set()
                    wanted.acquire()
        except BaseException as error:
            arrived.put(Stop(True, None if isinstance(error, StopIteration) else error))
            stopped.set()

    arrived.put(first)
    threading.Thread(target=copy_context().run, args=[read], daemon=True, name="padless-reader").start()
    try:
        while True:
            block = [arrived.get()]
            _wait_for_a_pause(arrived, stopped)
            block += [arrived.get() for _ in range(arrived.qsize())]
            if ready := [item for item in block if not isinstance(item, Stop)]:
                yield ready
            if isinstance(stop := block[-1], Stop):
                if stop.error:
                    raise stop.error
                if stop.is_end:
                    return
                stopped.wait()
                stopped.clear()
                wanted.release()
    finally:
        closed.set()
        wanted.release()


def _wait_for_a_pause(arrived: SimpleQueue[Item], stopped: threading.Event) -> None:
    deadline, count = time.monotonic() + LONGEST_WAIT, arrived.qsize()
    while not stopped.wait(PAUSE) and arrived.qsize() > count and time.monotonic() < deadline:
        count = arrived.qsize()


def _in_this_thread(first: Item, items: Iterator[Item], most: int) -> Iterator[list[Item]]:
    block, deadline = [first], time.monotonic() + LONGEST_WAIT
    try:
        for item in items:
            block.append(item)
            if len(block) >= most or time.monotonic() > deadline:
                yield block
                block, deadline = [], time.monotonic() + LONGEST_WAIT
    except Exception:
        if block:
            yield block
        raise
    if block:
        yield block


def _holds_sqlite(items: object) -> bool:
    """SQLite's objects work only in the thread that made them, and may lie deep within generators."""
    if (sqlite := sys.modules.get("sqlite3")) is None:
        return False
    waiting = deque([items])
    seen: set[int] = set()
    while waiting and len(seen) < MOST_INSPECTED:
        held = waiting.popleft()
        if issubclass(type(held), sqlite.Cursor | sqlite.Connection):
            return True
        if id(held) in seen or issubclass(type(held), type | ModuleType | FunctionType):
            continue
        seen.add(id(held))
        if len(inner := gc.get_referents(held)) < MOST_INSPECTED // 10:  # more is data
            waiting.extend(inner)
        if type(held) is GeneratorType and (frame := held.gi_frame):
            waiting.extend(map(frame.f_globals.get, frame.f_code.co_names))
    return False
