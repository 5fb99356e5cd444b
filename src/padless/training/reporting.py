"""Showing a run: its progress on standard error, and its metrics in files and for TensorBoard."""

import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from padless.checkpoint import INTERRUPTED, Folder
from padless.errors import PadlessError
from padless.host.paths import expanded
from padless.training.state import DIVERGED, TrainerState

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

METRICS, CURVES = "training-metrics.jsonl", "training-curves.png"
GROWTH, MOST_STEPS_BETWEEN = 1.02, 100  # a line for every step at first, and then ever fewer
SECONDS_BETWEEN_LINES = 10


def open_tensorboard(folder: Folder, state: TrainerState) -> "SummaryWriter":
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise PadlessError("--tensorboard needs TensorBoard: pip install tensorboard") from None
    return SummaryWriter(str(expanded(folder)), purge_step=state.step + 1, flush_secs=10)


class History:
    def __init__(self, out: Path | None, state: TrainerState, board: "SummaryWriter | None") -> None:
        """Lines after the step that the run starts from are of work that was lost, and are dropped."""
        self.out, self.board = out, board
        self.due, self.drawn_at = 0.0, state.saved_step
        self.records: list[dict[str, float]] = []
        if out is None:
            return
        with (out / METRICS).open("a+b") as file:
            file.seek(0)
            kept = 0
            with suppress(ValueError, LookupError, TypeError):  # a kill may have cut the last line short
                for line in file:
                    record = json.loads(line)
                    if record["step"] > state.step or not line.endswith(b"\n"):
                        break
                    self.records.append(record)
                    kept += len(line)
            file.truncate(kept)

    def note(self, state: TrainerState) -> None:
        is_new = state.ended_by not in (INTERRUPTED, DIVERGED)  # those repeat the last step
        if is_new and (state.step >= self.due or state.checked_loss is not None):
            self.due = min(state.step * GROWTH, state.step + MOST_STEPS_BETWEEN)
            self._add(state)
        if self.out is not None and self.records and (state.saved_step != self.drawn_at or state.ended_by):
            from padless.plots.curves import draw_curves  # Matplotlib is slow to import

            self.drawn_at = state.saved_step
            draw_curves(self.records, self.out / CURVES)

    def _add(self, state: TrainerState) -> None:
        measured = {
            "epochs": state.epochs,
            "seconds": state.seconds,
            "tokens_per_second": state.tokens_per_second,
            "learning_rate": state.rate,
            "loss": state.loss,
            "valid_loss": state.checked_loss,
        }
        values = {
            name: float(f"{x:.5g}") for name, x in measured.items() if x is not None and math.isfinite(x)
        }
        self.records.append({"step": state.step} | values)
        if self.out is not None:
            with (self.out / METRICS).open("a") as file:
                print(json.dumps(self.records[-1]), file=file)
        if self.board is not None:
            for name, value in values.items():
                self.board.add_scalar(name, value, state.step)


def describe(state: TrainerState) -> str:
    valid = "-" if state.valid_loss is None else f"{state.valid_loss:.3f}"
    left = "until validation stalls"
    if state.done is not None:
        elapsed = state.seconds - state.schedule.first_second
        minutes, seconds = divmod(max(0, round(elapsed * (1 - state.done) / state.done)), 60)
        left = f"{minutes}:{seconds:02} left"
    speed = f"{state.tokens_per_second:,.0f} tokens/s"
    return f"step {state.step}  loss {state.loss or 0:.3f}  validation {valid}  {speed}  {left}"


@contextmanager
def show_progress(shown: bool) -> Iterator[Callable[[TrainerState], None]]:
    console = Console(stderr=True, quiet=not shown)
    if shown and (console.is_terminal or console.is_jupyter):
        columns = BarColumn(None), TextColumn("{task.description}")
        with Progress(*columns, console=console, refresh_per_second=4, redirect_stdout=False) as bar:
            task = bar.add_task("starting", total=None)
            yield lambda state: bar.update(
                task, description=describe(state), completed=state.done, total=state.done and 1
            )
        return
    due = time.monotonic()

    def write_line(state: TrainerState) -> None:
        nonlocal due
        if time.monotonic() >= due and state.step > 1:
            due = time.monotonic() + SECONDS_BETWEEN_LINES
            console.out(describe(state), highlight=False)

    yield write_line
