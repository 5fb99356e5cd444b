"""Showing a run on standard error: a bar on a terminal or in a notebook, else a plain line now and then."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from padless.training.job import Status

SECONDS_BETWEEN_LINES = 10


def describe(status: Status) -> str:
    valid = "-" if status.valid_loss is None else f"{status.valid_loss:.3f}"
    left = "until validation stalls"
    if status.done is not None:
        minutes, seconds = divmod(max(0, round(status.seconds * (1 - status.done) / status.done)), 60)
        left = f"{minutes}:{seconds:02} left"
    speed = f"{status.tokens_per_second:,.0f} tokens/s"
    return f"step {status.step}  loss {status.loss or 0:.3f}  validation {valid}  {speed}  {left}"


@contextmanager
def show_progress(shown: bool) -> Iterator[Callable[[Status], None]]:
    console = Console(stderr=True, quiet=not shown)
    if shown and (console.is_terminal or console.is_jupyter):
        columns = BarColumn(None), TextColumn("{task.description}")
        with Progress(*columns, console=console, refresh_per_second=4, redirect_stdout=False) as bar:
            task = bar.add_task("starting", total=None)
            yield lambda status: bar.update(
                task, description=describe(status), completed=status.done, total=status.done and 1
            )
        return
    due = time.monotonic()

    def write_line(status: Status) -> None:
        nonlocal due
        if time.monotonic() >= due and status.step > 1:
            due = time.monotonic() + SECONDS_BETWEEN_LINES
            console.out(describe(status), highlight=False)

    yield write_line
