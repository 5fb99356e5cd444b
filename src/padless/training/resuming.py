"""Finding the run that a folder holds, and noticing what has changed since it began."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from padless.core import checkpoint
from padless.core.checkpoint import Checkpoint, is_unfinished
from padless.core.errors import PadlessError
from padless.training.job import Status
from padless.training.state import read_notes

MAY_CHANGE = "save_minutes", "tokens_at_once"  # they suit the machine, and do not shape the model


class Changed(PadlessError):
    pass


@dataclass
class Earlier:
    folder: Path
    saved: Checkpoint
    status: Status | None  # None if it has finished

    @classmethod
    def find(cls, folder: Path) -> "Earlier | None":
        if not checkpoint.is_ours(folder):
            return None
        saved = checkpoint.read(folder)
        card = saved.config.training
        notes = read_notes(folder) if is_unfinished(card) else None
        if "given" not in card or (notes and notes.given != card["given"]):
            raise Changed(
                f"{folder} holds a model, but no run to resume. To train it further, start a new run with "
                f"--from {folder}."
            )
        return cls(folder, saved, notes.status if notes else None)

    @property
    def given(self) -> dict[str, Any]:
        """Its options, and the checksums of its data."""
        return self.saved.config.training["given"]

    def check_same(self, facts: dict[str, Any]) -> None:
        """A setting that was left to padless may be given as what padless chose."""
        before = self.saved.config.settings | self.saved.config.training["recipe"] | self.given
        changes = [
            f"{name.replace('_data', ' data')} was {_shown(before.get(name))}, and is now {_shown(value)}"
            for name, value in facts.items()
            if name not in MAY_CHANGE and value != before.get(name)
        ]
        if changes:
            raise Changed(
                f"cannot resume {self.folder}: {'; '.join(changes)}. Undo that, or start a new run: with "
                f"--overwrite, or in another folder with --from {self.folder}."
            )


def _shown(value: Any) -> str:
    return "not given" if value is None else str(value)
