"""What a run needs in order to go on: one safetensors file beside the model, saved together with it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import safetensors
import torch
from torch import Tensor

from padless.core import checkpoint
from padless.core.checkpoint import Checkpoint, is_unfinished
from padless.core.errors import PadlessError
from padless.training.recipe import Schedule

# What ends a run, besides an interrupt.
BUDGET, STALLED, DIVERGED = "the budget", "validation", "a loss that was not finite"
STATE = "training-state.safetensors"
MAY_CHANGE = "save_minutes", "tokens_at_once"  # they suit the machine, and do not shape the model


class TrainerState(msgspec.Struct, kw_only=True):
    """How a run stands. With the optimiser's buffers, it is all that resuming needs.

    Batches and dropout follow from the seed and the step, so there is no random state to keep.
    """

    schedule: Schedule
    step: int = 0
    next_check: int = 0
    epochs: float = 0.0
    tokens: int = 0  # real tokens learned from
    seconds: float = 0.0  # of training, less any time asleep or stopped
    allowed_seconds: float | None = None
    done: float | None = None  # the share of the run that is past, where its end is known
    rate: float = 0.0
    loss: float | None = None
    checked_loss: float | None = None  # on validation, if that was measured at this step
    valid_loss: float | None = None  # the best so far
    saved_step: int | None = None
    workers: int = 1
    ended_by: str | None = None

    @property
    def tokens_per_second(self) -> float:
        return self.tokens / max(self.seconds, 1e-9)


class _Header(msgspec.Struct):
    status: TrainerState
    given: dict[str, Any]  # as on the model's card, which shows that the two belong together


def save_state(model: Checkpoint, status: TrainerState, tensors: Mapping[str, Tensor], out: Path) -> None:
    notes = {"padless": msgspec.json.encode(_Header(status, model.config.training["given"])).decode()}
    arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
    checkpoint.write(model, out, True, lambda folder: checkpoint.write_tensors(arrays, folder / STATE, notes))


def read_header(out: Path) -> _Header:
    with _opened(out) as file:
        return msgspec.json.decode((file.metadata() or {}).get("padless", ""), type=_Header)


def load_state(tensors: Mapping[str, Tensor], out: Path) -> None:
    with _opened(out) as file:
        for name, tensor in tensors.items():
            found = torch.from_numpy(file.get_tensor(name))
            if found.shape != tensor.shape or not found.isfinite().all():
                raise ValueError(f"{name} does not hold {tuple(tensor.shape)} finite values")
            tensor.copy_(found)


@contextmanager
def _opened(out: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(out / STATE, "numpy") as file:
            yield file
    except (ValueError, OSError, msgspec.DecodeError, safetensors.SafetensorError) as error:
        raise PadlessError(
            f"cannot resume from {out / STATE}: {error}. To train the model there further, start a new run "
            f"with --from {out}."
        ) from None


class Changed(PadlessError):
    pass


@dataclass
class SavedRun:
    folder: Path
    saved: Checkpoint
    status: TrainerState | None  # None if it has finished

    @classmethod
    def find(cls, folder: Path) -> "SavedRun | None":
        if not checkpoint.is_ours(folder):
            return None
        saved = checkpoint.read(folder)
        card = saved.config.training
        notes = read_header(folder) if is_unfinished(card) else None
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
