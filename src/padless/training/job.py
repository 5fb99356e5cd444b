"""All that a worker needs to train, in a form that can be handed to another process without pickling."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np
import safetensors.numpy

from padless.core import checkpoint
from padless.core.checkpoint import Checkpoint
from padless.torch.machine import Machine
from padless.torch.running import Runner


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


class Plan(msgspec.Struct, kw_only=True, frozen=True):
    examples: str  # the task's Examples class, as "module:name"
    recipe: Recipe
    machine: Machine
    steps: int | None
    deadline: float | None  # by time.time()


@dataclass
class Job:
    plan: Plan
    start: Checkpoint
    train: dict[str, np.ndarray]
    valid: dict[str, np.ndarray]

    def write(self, folder: Path) -> None:
        (folder / "plan.json").write_bytes(msgspec.json.encode(self.plan))
        checkpoint.write(self.start, folder / "start")
        for name, arrays in ("train", self.train), ("valid", self.valid):
            # safetensors would write a strided array's memory, and not its values.
            safetensors.numpy.save_file(
                {key: np.ascontiguousarray(x) for key, x in arrays.items()}, folder / name
            )

    @classmethod
    def read(cls, folder: Path) -> "Job":
        plan = msgspec.json.decode((folder / "plan.json").read_bytes(), type=Plan)
        train, valid = (safetensors.numpy.load_file(folder / name) for name in ("train", "valid"))
        return cls(plan, checkpoint.read(folder / "start"), train, valid)


DIVERGED = "a loss that was not finite"


class Status(msgspec.Struct, kw_only=True):
    """How a run stands. The last one is its result."""

    step: int = 0
    epochs: float = 0.0
    tokens: int = 0  # real tokens learned from
    seconds: float = 0.0
    done: float | None = None  # the share of the run that is past, where its end is known
    loss: float | None = None
    valid_loss: float | None = None  # the best so far
    workers: int = 1
    ended_by: str | None = None

    @property
    def tokens_per_second(self) -> float:
        return self.tokens / max(self.seconds, 1e-9)
