"""What training has in common across tasks: the options, the refusals, the clock and the model's card."""

import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import psutil
import torch

from padless.core import checkpoint
from padless.core.checkpoint import Checkpoint, Folder
from padless.core.errors import PadlessError, notify
from padless.core.settings import BlockSettings
from padless.data.lines import File
from padless.pretrained import open_model
from padless.torch.machine import Machine
from padless.torch.saving import to_checkpoint
from padless.training.job import DIVERGED, Job, Plan, Recipe
from padless.training.launch import BYTES_PER_WEIGHT, interrupts_as_requests, launch
from padless.training.options import Options
from padless.training.progress import show_progress

HELD_OUT_SHARE, MOST_HELD_OUT = 0.05, 1000
MOST_VALIDATED = 3000

Model = TypeVar("Model")


class Run:
    def __init__(
        self,
        *,
        start_from: Folder | None = None,
        out: Folder | None = None,
        overwrite: bool = False,
        config: File | None = None,
        encoding: str | None = None,
        strict: bool = False,
        precision: str = "auto",
        device: str | None = None,
        threads: int | None = None,
        progress: bool = True,
        began: float | None = None,
        **settings: Any,
    ) -> None:
        """`settings` are those of `Options`, such as `minutes`, which counts from `began`."""
        self.began = began or time.time()
        self.options = Options.of(settings, config)
        if precision == "int8":
            raise PadlessError("int8 is for running a model; train in auto, bfloat16 or float32")
        self.machine = Machine.choose(device, precision, threads)
        if out is not None:
            checkpoint.check_destination(out, overwrite)
        self.start_from, self.out, self.overwrite = start_from, out, overwrite
        self.encoding, self.strict, self.progress = encoding, strict, progress

    def open_start(self, kind: str) -> Checkpoint | None:
        """The model to go on from, if any."""
        if self.start_from is None:
            return None
        start = open_model(self.start_from)
        if start.config.kind != kind:
            raise PadlessError(
                f"{self.start_from} is a {start.config.kind}, and this task starts from a {kind}"
            )
        for name, value in self.options.shape().items():
            if value != (held := start.config.settings.get(name)):
                raise PadlessError(f"{name} cannot be {value}: the model to start from has {held}")
        return start

    def say(self, text: str) -> None:
        if self.progress:
            print(text, file=sys.stderr)

    def held_out(self, keys: list[Any], name: str) -> np.ndarray:
        """Which examples to validate on. Those with one key go to one side, or they would be learned."""
        distinct = list(dict.fromkeys(keys))
        if len(distinct) < 2:
            raise PadlessError(f"{name}: only one distinct text. Training needs more, to hold some out.")
        count = min(max(round(HELD_OUT_SHARE * len(distinct)), 1), MOST_HELD_OUT)
        held = {
            distinct[n] for n in np.random.default_rng(self.options.seed).choice(len(distinct), count, False)
        }
        return np.array([key in held for key in keys])

    def check_memory(self, shape: Any) -> None:
        # Even the narrowest layer is a dozen Python objects.
        layers = shape.encoder_layers + getattr(shape, "decoder_layers", 0)
        needed = BYTES_PER_WEIGHT * shape.matrix_weights() + 10**5 * layers
        if needed > (held := psutil.virtual_memory().total):
            raise PadlessError(
                f"a model of {shape.matrix_weights():,} weights needs about {needed / 1e9:,.0f} GB to train, "
                f"and this machine has {held / 1e9:,.0f} GB. Choose a smaller one."
            )

    def new_checkpoint(self, kind: Any, shape: BlockSettings) -> Checkpoint:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.options.seed)
            return to_checkpoint(kind(**asdict(shape)))

    def fit(
        self,
        examples: type,
        saved: Checkpoint,
        recipe: Recipe,
        arrays: tuple[dict[str, np.ndarray], dict[str, np.ndarray]],
        assess: Callable[[float | None], tuple[Model, dict[str, Any]]],
        seconds_to_finish: float,
    ) -> Model:
        """Train `saved` on the training and validation `arrays`, and save it if asked to.

        `assess(valid_loss)` gives the finished model and the facts for its card. `assess(None)` is a brief
        rehearsal, which compiles the kernels that it needs, so that `seconds_to_finish` holds.
        """
        options, deadline = self.options, None
        if options.minutes is not None:
            assess(None)
            deadline = self.began + 60 * options.minutes - seconds_to_finish
        name = f"{examples.__module__}:{examples.__name__}"
        plan = Plan(
            examples=name, recipe=recipe, machine=self.machine, steps=options.steps, deadline=deadline
        )
        self.say(f"Training in {self.machine.precision} on {self.machine.device}")
        with interrupts_as_requests() as stop:
            with show_progress(self.progress) as report:
                saved.weights, status = launch(Job(plan, saved, *arrays), report, stop)
            assert status.valid_loss is not None
            if status.ended_by == DIVERGED:
                notify(f"training diverged at step {status.step}; the best weights before that are kept")
            model, facts = assess(status.valid_loss)
            saved.config.training = facts | {
                "valid_loss": round(status.valid_loss, 4),
                "started_from": None if self.start_from is None else Path(self.start_from).name,
                "weights": sum(weight.size for weight in saved.weights.values()),
                "steps": status.step,
                "epochs": round(status.epochs, 2),
                "ended_by": status.ended_by,
                "seconds": round(time.time() - self.began, 1),
                "tokens_per_second": round(status.tokens_per_second),
                "workers": status.workers,
                "precision": self.machine.precision,
                "recipe": msgspec.to_builtins(recipe),
            }
            if self.out is not None:
                checkpoint.write(saved, self.out, self.overwrite)
        return model
