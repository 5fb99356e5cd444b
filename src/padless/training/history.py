"""A run's metrics, as JSON Lines that grow while it trains, as a picture, and for TensorBoard."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from padless.core.checkpoint import INTERRUPTED, Folder
from padless.core.errors import PadlessError
from padless.training.job import DIVERGED, Status

METRICS, CURVES = "training-metrics.jsonl", "training-curves.png"
GROWTH, MOST_STEPS_BETWEEN = 1.02, 100  # a line for every step at first, and then ever fewer


def open_tensorboard(folder: Folder, status: Status) -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise PadlessError("--tensorboard needs TensorBoard: pip install tensorboard") from None
    return SummaryWriter(str(Path(folder).expanduser()), purge_step=status.step + 1, flush_secs=10)


class History:
    def __init__(self, out: Path | None, status: Status, board: Any) -> None:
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

    def note(self, status: Status) -> None:
        is_new = status.ended_by not in (INTERRUPTED, DIVERGED)  # those repeat the last step
        if is_new and (status.step >= self.due or status.checked_loss is not None):
            self.due = min(status.step * GROWTH, status.step + MOST_STEPS_BETWEEN)
            self._add(status)
        if self.out is not None and self.records and (status.saved_step != self.drawn_at or status.ended_by):
            from padless.plots.curves import draw_curves  # Matplotlib is slow to import

            self.drawn_at = status.saved_step
            draw_curves(self.records, self.out / CURVES)

    def _add(self, status: Status) -> None:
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
