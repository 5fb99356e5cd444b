"""Showing a run: its progress on standard error, and its metrics in files and for TensorBoard."""

import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from padless.core.checkpoint import INTERRUPTED, Folder
from padless.core.errors import PadlessError
from padless.training.state import DIVERGED, TrainerState

METRICS, CURVES = "training-metrics.jsonl", "training-curves.png"
GROWTH, MOST_STEPS_BETWEEN = 1.02, 100  # a line for every step at first, and then ever fewer
SECONDS_BETWEEN_LINES = 10


def open_tensorboard(folder: Folder, status: TrainerState) -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise PadlessError("--tensorboard needs TensorBoard: pip install tensorboard") from None
    return SummaryWriter(str(Path(folder).expanduser()), purge_step=status.step + 1, flush_secs=10)


class History:
    def __init__(self, out: Path | None, status: TrainerState, board: Any) -> None:
        """Lines after the step that the run starts from are of work that was lost, and are dropped."""
        self.out, self.board, self.due, self.drawn_at = out, board, 0.0, status.saved_step
        self.records: list[dict[str, Any]] = []
        if out is None:
            return
        with (out / METRICS).open("a+b") as file:
            file.seek(0)
            kept = 0
            with suppress(ValueError, LookupError, TypeError):  # a kill may have cut the last line short
                while (record := json.loads(line := file.readline()))[
                    "step"
                ] <= status.step and b"\n" in line:
                    self.records.append(record)
                    kept += len(line)
            file.truncate(kept)

    def note(self, status: TrainerState) -> None:
        is_new = status.ended_by not in (INTERRUPTED, DIVERGED)  # those repeat the last step
        if is_new and (status.step >= self.due or status.checked_loss is not None):
            self.due = min(status.step * GROWTH, status.step + MOST_STEPS_BETWEEN)
            self._add(status)
        if self.out is not None and self.records and (status.saved_step != self.drawn_at or status.ended_by):
            from padless.plots.curves import draw_curves  # Matplotlib is slow to import

            self.drawn_at = status.saved_step
            draw_curves(self.records, self.out / CURVES)

    def _add(self, status: TrainerState) -> None:
        measured = {
            "epochs": status.epochs,
            "seconds": status.seconds,
            "tokens_per_second": status.tokens_per_second,
            "learning_rate": status.rate,
            "loss": status.loss,
            "valid_loss": status.checked_loss,
        }
        values = {
            name: float(f"{x:.5g}") for name, x in measured.items() if x is not None and math.isfinite(x)
        }
        self.records.append({"step": status.step} | values)
        if self.out is not None:
            with (self.out / METRICS).open("a") as file:
                print(json.dumps(self.records[-1]), file=file)
        for name, value in values.items() if self.board else []:
            self.board.add_scalar(name, value, status.step)


def describe(status: TrainerState) -> str:
    valid = "-" if status.valid_loss is None else f"{status.valid_loss:.3f}"
    left = "until validation stalls"
    if status.done is not None:
        minutes, seconds = divmod(max(0, round(status.seconds * (1 - status.done) / status.done)), 60)
        left = f"{minutes}:{seconds:02} left"
    speed = f"{status.tokens_per_second:,.0f} tokens/s"
    return f"step {status.step}  loss {status.loss or 0:.3f}  validation {valid}  {speed}  {left}"


@contextmanager
def show_progress(shown: bool) -> Iterator[Callable[[TrainerState], None]]:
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

    def write_line(status: TrainerState) -> None:
        nonlocal due
        if time.monotonic() >= due and status.step > 1:
            due = time.monotonic() + SECONDS_BETWEEN_LINES
            console.out(describe(status), highlight=False)

    yield write_line
