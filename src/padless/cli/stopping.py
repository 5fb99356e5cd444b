"""How Ctrl-C and SIGTERM end a command."""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from padless.host.signals import ECHO_SECONDS, STOPPING, Stopped

SECONDS_TO_EXIT = 3  # once the command has unwound; output that nobody reads could hold it for ever


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """A signal unwinds the command, which removes half-written files, and then sets its exit status."""
    received: dict[int, float] = {}  # when each last came

    def stop(number: int, _: object) -> None:
        if time.monotonic() - received.get(number, -math.inf) > ECHO_SECONDS:  # an echo would cut that short
            received[number] = time.monotonic()
            raise Stopped(number)

    def raise_again(dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that lands in a finaliser, or in a callback from C."""
        if isinstance(dropped.exc_value, Stopped):
            _after(1.2 * ECHO_SECONDS, lambda: os.kill(os.getpid(), next(iter(received))))
        else:
            sys.__unraisablehook__(dropped)

    sys.unraisablehook = raise_again
    # Those that are ignored, as under nohup, stay so.
    caught = [number for number in STOPPING if signal.getsignal(number) != signal.SIG_IGN]
    for number in caught:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_IGN if received else signal.SIG_DFL)
        if received:  # even if a library has turned the exception into one of its own
            first = next(iter(received))
            _after(SECONDS_TO_EXIT, lambda: os._exit(128 + first))
            with suppress(OSError):  # the rest of a pipeline has had the signal too
                sys.stdout.flush()
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise Stopped(first)


def _after(seconds: float, act: Callable[[], object]) -> None:
    timer = threading.Timer(seconds, act)
    timer.daemon = True
    timer.start()
