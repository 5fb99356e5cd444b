"""What a run needs in order to go on: one safetensors file beside the model, saved together with it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
import safetensors
import torch
from torch import Tensor

from padless import checkpoint
from padless.checkpoint import Checkpoint
from padless.checkpoint.tensors import write_tensors
from padless.errors import PadlessError
from padless.training.recipe import Schedule

# What ends a run, besides an interrupt.
BUDGET, STALLED, DIVERGED = "the budget", "validation", "a loss that was not finite"
STATE = "training-state.safetensors"


Facts = dict[str, object]  # a run's options and the checksums of its data, as JSON holds them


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
    done: float | None = None  # the share of the schedule that is past, where its end is known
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
    given: Facts  # as on the model's card, which shows that the two belong together
    state: TrainerState = msgspec.field(name="status")


def save_state(model: Checkpoint, state: TrainerState, tensors: Mapping[str, Tensor], out: Path) -> None:
    notes = {"padless": msgspec.json.encode(_Header(model.config.training["given"], state)).decode()}
    arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
    checkpoint.write(model, out, True, lambda folder: write_tensors(arrays, folder / STATE, notes))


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
def _opened(out: Path) -> Iterator[safetensors.safe_open]:
    try:
        with safetensors.safe_open(out / STATE, "numpy") as file:
            yield file
    except (ValueError, OSError, msgspec.DecodeError, safetensors.SafetensorError) as error:
        raise PadlessError(
            f"cannot resume from {out / STATE}: {error}. To train the model there further, start a new run "
            f"with --from {out}."
        ) from None
