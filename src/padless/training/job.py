"""All that a worker needs to train, in a form that can be handed to another process without pickling."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np

from padless.core import checkpoint
from padless.core.checkpoint import Checkpoint
from padless.data.arrays import Arrays, is_mapped, map_arrays, write_arrays
from padless.torch.machine import Machine
from padless.torch.running import Runner
from padless.training.schedule import Schedule

PLAN = "plan.json"


class Recipe(msgspec.Struct, kw_only=True, frozen=True):
    batch_tokens: int  # for all workers together
    learning_rate: float
    weight_decay: float
    label_smoothing: float = 0.1
    subword_dropout: float = 0.0
    token_dropout: float = 0.0  # hides whole tokens from an encoder
    muon: bool = True  # for the layers' matrices; otherwise AdamW takes those too
    frozen: tuple[str, ...] = ()  # the parts with these names stay as they are
    seed: int = 0


class Examples(Protocol):
    """A task's training or validation set. Its class is built from `(arrays, recipe)`."""

    sizes: np.ndarray  # the tokens that each example counts for in a batch
    costs: np.ndarray  # how much work each is, for sharing a batch fairly

    def loss(self, runner: Runner, chosen: np.ndarray, noise: np.random.Generator | None) -> tuple[Any, int]:
        """The loss summed over these examples, and how many terms it has. `noise` drives augmentation."""


# What ends a run, besides an interrupt.
BUDGET, STALLED, DIVERGED = "the budget", "validation", "a loss that was not finite"


class Status(msgspec.Struct, kw_only=True):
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


class Plan(msgspec.Struct, kw_only=True, frozen=True):
    examples: str  # the task's Examples class, as "module:name"
    recipe: Recipe
    machine: Machine
    status: Status  # to start from; past step 0, the rest of the state is in `out`
    steps: int | None
    deadline: float | None  # by time.time(), for a run that starts now
    tokens_at_once: int  # the most that a worker holds the activations of
    out: str | None
    save_minutes: float


@dataclass
class Job:
    plan: Plan
    start: Checkpoint
    train: Arrays
    valid: Arrays

    def write(self, folder: Path) -> None:
        """Arrays that were mapped from that folder are there already."""
        (folder / PLAN).write_bytes(msgspec.json.encode(self.plan))
        checkpoint.write(self.start, folder / "start", overwrite=True)
        for name, arrays in ("train", self.train), ("valid", self.valid):
            write_arrays([{key: x for key, x in arrays.items() if not is_mapped(x)}], folder / name)

    @classmethod
    def read(cls, folder: Path) -> "Job":
        plan = msgspec.json.decode((folder / PLAN).read_bytes(), type=Plan)
        train, valid = map_arrays(folder / "train"), map_arrays(folder / "valid")
        return cls(plan, checkpoint.read(folder / "start"), train, valid)
