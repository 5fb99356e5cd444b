"""Arguments in, text out. Frameworks are imported inside the commands, so that `--help` answers at once."""

import gc
import math
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from padless.cli import attention, demo, export, forecast, run, train
from padless.core.errors import PadlessError
from padless.core.signals import ECHO_SECONDS, STOPPING, Stopped

app = typer.Typer(
    help="Train and run Transformers on your own files, fast, on the machine you have.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(train.app, name="train")
for command in (
    run.translate,
    run.classify,
    run.tag,
    run.embed,
    forecast.forecast,
    run.evaluate,
    attention.attention,
    export.export,
    run.info,
    demo.demo,
):
    app.command()(command)


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # Importing PyTorch makes a million objects, and collecting among them is a fifth of a short command.
    gc.set_threshold(200_000)
    warnings.showwarning = _show_notice
    try:
        with _ending_on_signals():
            try:
                app(prog_name="padless")
            finally:
                sys.stdout.flush()  # left until Python exits, a closed pipe could not be caught
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for what is still buffered
        sys.exit(1)
    except (PadlessError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory. Use a smaller model, batch or beam.")
    finally:
        gc.freeze()


@contextmanager
def _ending_on_signals() -> Iterator[None]:
    """Ctrl-C and SIGTERM unwind the command, which removes half-written files, and then set its status."""
    received: dict[int, float] = {}  # when each last came

    def stop(number: int, _: object) -> None:
        if time.monotonic() - received.get(number, -math.inf) > ECHO_SECONDS:  # an echo would cut that short
            received[number] = time.monotonic()
            raise Stopped(number)

    def raise_again(dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that lands in a finaliser, or in a callback from C."""
        if not isinstance(dropped.exc_value, Stopped):
            sys.__unraisablehook__(dropped)
            return
        timer = threading.Timer(1.2 * ECHO_SECONDS, os.kill, [os.getpid(), next(iter(received))])
        timer.daemon = True
        timer.start()

    sys.unraisablehook = raise_again
    for number in STOPPING:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)
    try:
        yield
    finally:
        if received:  # even if a library has turned the exception into one of its own
            raise Stopped(next(iter(received)))


def _show_notice(message: object, *_: object, **__: object) -> None:
    print(f"note: {message}", file=sys.stderr)
