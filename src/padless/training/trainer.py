"""The one training loop. Every worker runs it, each on its share of every batch."""

import copy
import math
import pkgutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np
import torch

from padless.core import checkpoint
from padless.core.checkpoint import INTERRUPTED, Checkpoint
from padless.core.errors import PadlessError
from padless.data.arrays import Arrays, is_mapped, map_arrays, write_arrays
from padless.torch.machine import Machine
from padless.torch.running import Runner
from padless.torch.saving import from_checkpoint, to_checkpoint
from padless.training.data import in_batches, in_pieces, shuffled_batches, split_evenly
from padless.training.optimiser import Optimiser
from padless.training.parallel.team import Team
from padless.training.recipe import Recipe
from padless.training.state import BUDGET, DIVERGED, STALLED, TrainerState, load_state, save_state

PLAN = "plan.json"
TRAINING_PER_CHECK = 25  # tokens learned from for each token validated on: checks take 1 to 2% of the time
STEPS_BETWEEN_READINGS = 32  # of a GPU's loss, each of which waits for it to catch up
LONGEST_STEP = 30  # seconds, or ten times the step before. A longer one means that the machine slept


class Examples(Protocol):
    """A task's training or validation set. Its class is built from `(arrays, recipe)`."""

    sizes: np.ndarray  # the tokens that each example counts for in a batch
    costs: np.ndarray  # how much work each is, for sharing a batch fairly

    def loss(self, runner: Runner, chosen: np.ndarray, noise: np.random.Generator | None) -> tuple[Any, int]:
        """The loss summed over these examples, and how many terms it has. `noise` drives augmentation."""


class TrainerSettings(msgspec.Struct, kw_only=True, frozen=True):
    examples: str  # the task's Examples class, as "module:name"
    recipe: Recipe
    machine: Machine
    status: TrainerState  # to start from; past step 0, the rest of the state is in `out`
    steps: int | None
    deadline: float | None  # by time.time(), for a run that starts now
    tokens_at_once: int  # the most that a worker holds the activations of
    out: str | None
    save_minutes: float


@dataclass
class Job:
    plan: TrainerSettings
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
        plan = msgspec.json.decode((folder / PLAN).read_bytes(), type=TrainerSettings)
        train, valid = map_arrays(folder / "train"), map_arrays(folder / "valid")
        return cls(plan, checkpoint.read(folder / "start"), train, valid)


class Trainer:
    def __init__(self, job: Job, team: Team) -> None:
        self.plan, self.recipe, self.team, self.start = job.plan, job.plan.recipe, team, job.start
        machine, kind = job.plan.machine, pkgutil.resolve_name(job.plan.examples)
        self.train: Examples = kind(job.train, self.recipe)
        self.valid: Examples = kind(job.valid, self.recipe)
        self.model = from_checkpoint(job.start, "the model").to(machine.device).train()
        self.optimiser = Optimiser(self.model, self.recipe, team, machine.dtype)
        self.runner = Runner.for_training(self.model, machine)
        self.status = status = copy.deepcopy(job.plan.status)
        status.workers = team.size
        if status.step:
            if team.rank == 0:
                load_state(self.optimiser.state(), Path(str(self.plan.out)))
            team.follow_first(*self.optimiser.buffers.values())

        valid_steps, epoch = (
            part.sizes.sum() / self.recipe.batch_tokens for part in (self.valid, self.train)
        )
        # Checks come at doubling steps, since a run may be at its best early, until they are this far apart.
        self.check_every = max(25, round(min(TRAINING_PER_CHECK * valid_steps, 2 * epoch)))
        status.next_check = status.next_check or min(max(25, round(4 * valid_steps)), self.check_every)
        self.unread_loss, self.unread_terms = torch.zeros((), device=machine.device), 0.0
        self.ticked, self.lap, self.saved_at = time.monotonic(), 0.0, status.seconds

    def run(
        self, report: Callable[[TrainerState], None], asked_to_stop: Callable[[], bool]
    ) -> tuple[Arrays, TrainerState]:
        """Train to the end. Gives the weights that did best on validation."""
        status, optimiser = self.status, self.optimiser
        if self.plan.deadline is not None:
            status.allowed_seconds = max(self.plan.deadline - time.time(), 1e-3)
        batches = shuffled_batches(self.train.sizes, self.recipe.batch_tokens, self.recipe.seed)
        for batch in islice(batches, status.step, None):
            stop, save = self.step(batch, asked_to_stop)
            if status.ended_by:
                break
            if status.step == status.next_check:
                status.next_check += min(status.next_check, self.check_every)
                status.schedule.note(status.step, self._check(optimiser.average))
            if (stop or save) and self.plan.out is not None:
                self._save(Path(self.plan.out))
            report(status)
            if stop:  # the checks below come after the save, so they leave no trace in a resumed run
                status.ended_by = INTERRUPTED
                break
        if status.ended_by != DIVERGED:
            self._check(optimiser.weights)
            self._check(optimiser.average)
        if status.valid_loss is None:
            raise PadlessError(f"training diverged at step {status.step}. Lower learning_rate.")
        report(status)
        return {name: weight.copy() for name, weight in self._weights(optimiser.best).items()}, status

    def step(self, batch: np.ndarray, asked_to_stop: Callable[[], bool]) -> tuple[bool, bool]:
        """Learn from a batch. Says whether the workers are now to stop, and to save."""
        status, plan = self.status, self.plan
        terms = self._add_gradients(batch)
        is_read = plan.machine.device == "cpu" or status.step % STEPS_BETWEEN_READINGS == 0
        loss = float(self.unread_loss) if is_read else 0.0
        # The first worker's clock is the only one, so that all decide alike.
        clock = self._tick() if self.team.rank == 0 else (0.0, False)
        loss, terms, stop, spent, save = self.team.add_up(loss, terms, asked_to_stop(), *clock)
        if not math.isfinite(loss):
            status.ended_by = DIVERGED
            return False, False
        self.unread_terms += terms
        if is_read:
            loss /= max(self.unread_terms, 1)
            status.loss = loss if status.loss is None else 0.9 * status.loss + 0.1 * loss
            self.unread_loss, self.unread_terms = torch.zeros_like(self.unread_loss), 0.0

        spent = spent if plan.steps is None else status.step / plan.steps
        share = status.schedule.rate(status.step, spent)
        status.step += 1
        self.optimiser.step(status.step, share, max(terms, 1))
        status.tokens += int(self.train.sizes[batch].sum())
        status.epochs += len(batch) / len(self.train.sizes)
        status.rate, status.done, status.checked_loss = share * self.recipe.learning_rate, spent or None, None
        if spent >= 1 or status.step == plan.steps:
            status.ended_by = BUDGET
        elif status.schedule.wound_down(status.step) >= 1:
            status.ended_by = STALLED
        return stop > 0, save > 0

    def _tick(self) -> tuple[float, bool]:
        """The share of the time allowed that is gone, and whether a save is due."""
        now, status = time.monotonic(), self.status
        self.lap, self.ticked = min(now - self.ticked, max(LONGEST_STEP, 10 * self.lap)), now
        status.seconds += self.lap
        spent = status.seconds / (status.allowed_seconds or math.inf)
        return spent, status.seconds - self.saved_at >= 60 * self.plan.save_minutes

    def _add_gradients(self, batch: np.ndarray) -> float:
        """For this worker's share, in as many pieces as memory calls for. Gives the number of terms."""
        mine = split_evenly(batch, self.train.costs, self.team.size)[self.team.rank]
        noise, all_terms = np.random.default_rng([self.recipe.seed, self.status.step, self.team.rank, 1]), 0
        on_cpu = self.plan.machine.device == "cpu"
        (torch.default_generator.manual_seed if on_cpu else torch.manual_seed)(int(noise.integers(2**62)))
        for piece in in_pieces(mine, self.train.costs, self.plan.tokens_at_once):
            with self._precision():
                loss, terms = self.train.loss(self.runner, piece, noise)
            loss.backward()
            self.unread_loss += loss.detach()
            all_terms += terms
        return all_terms

    @torch.no_grad()
    def _check(self, weights: torch.Tensor) -> float:
        """The validation loss of these weights, which are kept if they are the best so far."""
        optimiser, status, valid, team = self.optimiser, self.status, self.valid, self.team
        team.follow_first(optimiser.weights, weights)  # unlike processors round unlike, and would drift apart
        optimiser.use(weights)
        self.model.eval()
        mine = split_evenly(np.arange(len(valid.sizes)), valid.costs, team.size)[team.rank]
        batches = in_batches(mine, valid.sizes, max(self.recipe.batch_tokens // team.size, 1))
        pieces = [
            piece for batch in batches for piece in in_pieces(batch, valid.costs, self.plan.tokens_at_once)
        ]
        with self._precision():
            found = [valid.loss(self.runner, piece, None) for piece in pieces]
        self.model.train()
        optimiser.use(optimiser.weights)
        summed, terms = team.add_up(float(sum(one[0] for one in found)), sum(one[1] for one in found))
        loss = summed / terms
        if loss < (math.inf if status.checked_loss is None else status.checked_loss):
            status.checked_loss = loss
        if loss < (math.inf if status.valid_loss is None else status.valid_loss):
            status.valid_loss = loss
            optimiser.keep(weights)
        return loss

    def _save(self, out: Path) -> None:
        """The best model so far, and the state. Arrays that are not finite will end the run shortly."""
        status, optimiser = self.status, self.optimiser
        if self.team.rank == 0 and all(buffer.sum().isfinite() for buffer in optimiser.buffers.values()):
            status.saved_step, self.saved_at = status.step, status.seconds
            card = self.start.config.training | {"steps": status.step, "valid_loss": status.valid_loss}
            model = replace(
                self.start,
                config=msgspec.structs.replace(self.start.config, training=card),
                weights=self._weights(optimiser.average if status.valid_loss is None else optimiser.best),
            )
            save_state(model, status, optimiser.state(), out)

    def _weights(self, buffer: torch.Tensor) -> Arrays:
        self.optimiser.use(buffer)
        weights = to_checkpoint(self.model).weights
        self.optimiser.use(self.optimiser.weights)
        return weights

    def _precision(self) -> AbstractContextManager[object]:
        """A CPU's stand-ins choose their own."""
        mixed = self.plan.machine.precision == "bfloat16" and self.plan.machine.device.startswith("cuda")
        return torch.autocast("cuda" if mixed else "cpu", torch.bfloat16, enabled=mixed)
