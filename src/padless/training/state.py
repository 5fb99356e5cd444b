"""What a run needs in order to go on: one safetensors file beside the model, saved together with it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import safetensors
import torch
from torch import Tensor

from padless.core import checkpoint
from padless.core.checkpoint import Checkpoint
from padless.core.errors import PadlessError
from padless.training.job import Status

STATE = "training-state.safetensors"


class Notes(msgspec.Struct):
    status: Status
    given: dict[str, Any]  # as on the model's card, which shows that the two belong together


def save_state(model: Checkpoint, status: Status, tensors: Mapping[str, Tensor], out: Path) -> None:
    notes = {"padless": msgspec.json.encode(Notes(status, model.config.training["given"])).decode()}
    arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
    checkpoint.write(model, out, True, lambda folder: checkpoint.write_tensors(arrays, folder / STATE, notes))


def read_notes(out: Path) -> Notes:
    with _opened(out) as file:
        return msgspec.json.decode((file.metadata() or {}).get("padless", ""), type=Notes)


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
