"""Ctrl-C and the other signals that ask a process to stop: work is put in order first, and none is lost."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Self

STOPPING = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
ECHO_SECONDS = 0.5  # `timeout` and other launchers pass on a signal that the process has had already


class Stopped(SystemExit):
    """Unwinds a process that a signal is about to end. Its status is the one that a shell would show."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)


class StopSignals:
    """Within this block, a signal that would kill the process first lets `finally` blocks run.

    After `defer`, a signal only sets `requested`, and takes its usual course when the block ends. A repeated
    one does not wait. Signals that the host ignores stay ignored, and its handlers are put back.
    """

    def __init__(self) -> None:
        self._handlers: dict[int, Callable[[int, FrameType | None], object] | int] = {}
        self._waiting: dict[int, float] = {}  # when each came
        self._raised: BaseException | None = None
        self._is_deferring = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other may set handlers
            for number in STOPPING:
                handler = signal.getsignal(number)
                if handler is not None and handler != signal.SIG_IGN:  # None was set outside Python
                    self._handlers[number] = handler
                    signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        # Fatal signals go first, since another's handler may raise.
        for number in sorted(self._waiting, key=lambda number: callable(self._handlers[number])):
            signal.raise_signal(number)
            if not callable(self._handlers[number]):  # a container's first process is not killed by it
                raise Stopped(number)

    def defer(self) -> None:
        if self._raised:  # Python drops an exception in a callback from C, such as the kernel compiler's
            raise self._raised
        self._is_deferring = True

    def requested(self) -> bool:
        return bool(self._waiting)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        now, handler = time.monotonic(), self._handlers[number]
        if self._is_deferring:
            self._waiting.setdefault(number, now)
        if number in self._waiting and now - self._waiting[number] < ECHO_SECONDS:
            return
        try:
            if not callable(handler):
                self._waiting[number] = now
                raise Stopped(number)
            handler(number, frame)
        except BaseException as error:
            self._raised = error
            if callable(handler):
                self._waiting.pop(number, None)
            raise
