"""The one training loop. Every worker runs it, each on its share of every batch."""

import copy
import math
import os
import pkgutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Protocol

import msgspec
import numpy as np
import torch

from padless.checkpoint import INTERRUPTED, Checkpoint
from padless.data.files.arrays import Arrays
from padless.errors import PadlessError
from padless.runtime.machine import Machine
from padless.runtime.runner import Runner
from padless.torch.saving import from_checkpoint, to_checkpoint
from padless.torch.stand_ins.products import result_dtype
from padless.training.data import in_batches, in_pieces, shuffled_batches, split_evenly
from padless.training.optimiser import Optimiser
from padless.training.recipe import Recipe
from padless.training.state import BUDGET, DIVERGED, STALLED, TrainerState, load_state, save_state
from padless.training.team import Team

TRAINING_PER_CHECK = 25  # tokens learned from for each token validated on: checks take 1 to 2% of the time
STEPS_BETWEEN_READINGS = 32  # of a GPU's loss, each of which waits for it to catch up
LONGEST_STEP = 30  # seconds, or ten times the step before. A longer one means that the machine slept

Report = Callable[[TrainerState], None]


class Examples(Protocol):
    """A task's training or validation set. Its class is built from `(arrays, recipe)`."""

    sizes: np.ndarray  # the tokens that each example counts for in a batch
    costs: np.ndarray  # how much work each is, for sharing a batch fairly

    def loss(
        self, runner: Runner, chosen: np.ndarray, noise: np.random.Generator | None
    ) -> tuple[torch.Tensor, int]:
        """The loss summed over these examples, and how many terms it has. `noise` drives augmentation."""


class TrainerSettings(msgspec.Struct, kw_only=True, frozen=True):
    examples: str  # the task's Examples class, as "module:name"
    recipe: Recipe
    machine: Machine
    state: TrainerState  # to start from; if it was saved, the optimiser's buffers are in `out`
    steps: int | None
    deadline: float | None  # by time.time(); None keeps the time that the state allows
    tokens_at_once: int  # the most that a worker holds the activations of
    out: bytes | None  # a path need not be valid Unicode
    save_minutes: float


@dataclass
class Job:
    """All that a worker needs in order to train."""

    settings: TrainerSettings
    start: Checkpoint
    train: Arrays
    valid: Arrays

    @property
    def weight_count(self) -> int:
        return sum(weight.size for weight in self.start.weights.values())


class Trainer:
    def __init__(self, job: Job, team: Team) -> None:
        self.settings, self.recipe = job.settings, job.settings.recipe
        self.team, self.start = team, job.start
        machine, kind = job.settings.machine, pkgutil.resolve_name(job.settings.examples)
        self.train: Examples = kind(job.train, self.recipe)
        self.valid: Examples = kind(job.valid, self.recipe)
        self.model = from_checkpoint(job.start, "the model").to(machine.device).train()
        self.optimiser = Optimiser(self.model, self.recipe, team, result_dtype(machine.precision))
        self.runner = Runner.for_training(self.model, machine, self.recipe.gradient_sample)
        self.state = state = copy.deepcopy(job.settings.state)
        state.workers = team.size
        self.out = None if self.settings.out is None else Path(os.fsdecode(self.settings.out))
        if state.saved_step is not None and self.out is not None:
            if team.rank == 0:
                load_state(self.optimiser.state(), self.out)
            team.follow_first(*self.optimiser.buffers.values())

        valid_steps, epoch = (
            part.sizes.sum() / self.recipe.batch_tokens for part in (self.valid, self.train)
        )
        # Checks come at doubling steps, since a run may be at its best early, until they are this far apart.
        self.check_every = max(25, round(min(TRAINING_PER_CHECK * valid_steps, 2 * epoch)))
        if not state.next_check:
            state.next_check = state.step + min(max(25, round(4 * valid_steps)), self.check_every)
        self.unread_loss, self.unread_terms = torch.zeros((), device=machine.device), 0.0
        self.ticked, self.lap, self.saved_at = time.monotonic(), 0.0, state.seconds

    def run(self, report: Report, asked_to_stop: Callable[[], bool]) -> tuple[Arrays, TrainerState]:
        """Train to the end. Gives the weights that did best on validation."""
        state, optimiser = self.state, self.optimiser
        if self.settings.deadline is not None:
            state.allowed_seconds = state.seconds + max(self.settings.deadline - time.time(), 1e-3)
        if state.step and state.saved_step is None:  # a finished run goes on, and must not end worse
            self._check(optimiser.weights)
        batches = shuffled_batches(self.train.sizes, self.recipe.batch_tokens, self.recipe.seed)
        for batch in islice(batches, state.step, None):
            stop, save = self.step(batch, asked_to_stop)
            if state.ended_by:
                break
            if state.step == state.next_check:
                state.next_check += min(state.next_check, self.check_every)
                state.schedule.note(state.step, self._check(optimiser.average))
            if (stop or save) and self.out is not None:
                self._save(self.out)
            report(state)
            if stop:  # the checks below come after the save, so they leave no trace in a resumed run
                state.ended_by = INTERRUPTED
                break
        if state.ended_by != DIVERGED:
            self._check(optimiser.weights)
            self._check(optimiser.average)
        if state.valid_loss is None:
            raise PadlessError(f"training diverged at step {state.step}. Lower learning_rate.")
        report(state)
        return {name: weight.copy() for name, weight in self._weights(optimiser.best).items()}, state

    def step(self, batch: np.ndarray, asked_to_stop: Callable[[], bool]) -> tuple[bool, bool]:
        """Learn from a batch. Says whether the workers are now to stop, and to save."""
        state, settings = self.state, self.settings
        terms = self._add_gradients(batch)
        is_read = settings.machine.device == "cpu" or state.step % STEPS_BETWEEN_READINGS == 0
        loss = float(self.unread_loss) if is_read else 0.0
        # The first worker's clock is the only one, so that all decide alike.
        clock = self._tick() if self.team.rank == 0 else (0.0, False)
        loss, terms, stop, spent, save = self.team.add_up(loss, terms, asked_to_stop(), *clock)
        if not math.isfinite(loss):
            state.ended_by = DIVERGED
            return False, False
        self.unread_terms += terms
        if is_read:
            loss /= max(self.unread_terms, 1)
            state.loss = loss if state.loss is None else 0.9 * state.loss + 0.1 * loss
            self.unread_loss, self.unread_terms = torch.zeros_like(self.unread_loss), 0.0

        if settings.steps is not None:
            spent = (state.step - state.schedule.first_step) / (settings.steps - state.schedule.first_step)
        share = state.schedule.rate(state.step, spent)
        state.step += 1
        self.optimiser.step(state.step, share, max(terms, 1))
        state.tokens += int(self.train.sizes[batch].sum())
        state.epochs += len(batch) / len(self.train.sizes)
        state.rate, state.done, state.checked_loss = share * self.recipe.learning_rate, spent or None, None
        if spent >= 1 or state.step == settings.steps:
            state.ended_by = BUDGET
        elif state.schedule.wound_down(state.step) >= 1:
            state.ended_by = STALLED
        return stop > 0, save > 0

    def _tick(self) -> tuple[float, bool]:
        """The share of the time allowed that is gone, and whether a save is due."""
        now, state = time.monotonic(), self.state
        self.lap, self.ticked = min(now - self.ticked, max(LONGEST_STEP, 10 * self.lap)), now
        state.seconds += self.lap
        first = state.schedule.first_second
        spent = (state.seconds - first) / ((state.allowed_seconds or math.inf) - first)
        return spent, state.seconds - self.saved_at >= 60 * self.settings.save_minutes

    def _add_gradients(self, batch: np.ndarray) -> float:
        """For this worker's share, in as many pieces as memory calls for. Gives the number of terms."""
        mine = split_evenly(batch, self.train.costs, self.team.size)[self.team.rank]
        noise, all_terms = np.random.default_rng([self.recipe.seed, self.state.step, self.team.rank, 1]), 0
        seed = int(noise.integers(2**62))
        if self.settings.machine.device == "cpu":
            torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would seed the caller's GPUs too
        else:
            torch.manual_seed(seed)
        for piece in in_pieces(mine, self.train.costs, self.settings.tokens_at_once):
            with self._precision():
                loss, terms = self.train.loss(self.runner, piece, noise)
            loss.backward()
            self.unread_loss += loss.detach()
            all_terms += terms
        return all_terms

    @torch.no_grad()
    def _check(self, weights: torch.Tensor) -> float:
        """The validation loss of these weights, which are kept if they are the best so far."""
        optimiser, state, valid, team = self.optimiser, self.state, self.valid, self.team
        team.follow_first(optimiser.weights, weights)  # unlike processors round unlike, and would drift apart
        optimiser.use(weights)
        self.model.eval()
        mine = split_evenly(np.arange(len(valid.sizes)), valid.costs, team.size)[team.rank]
        batches = in_batches(mine, valid.sizes, max(self.recipe.batch_tokens // team.size, 1))
        pieces = [
            piece
            for batch in batches
            for piece in in_pieces(batch, valid.costs, self.settings.tokens_at_once)
        ]
        with self._precision():
            found = [valid.loss(self.runner, piece, None) for piece in pieces]
        self.model.train()
        optimiser.use(optimiser.weights)
        summed, terms = team.add_up(float(sum(one[0] for one in found)), sum(one[1] for one in found))
        loss = summed / terms
        if loss < (math.inf if state.checked_loss is None else state.checked_loss):
            state.checked_loss = loss
        if loss < (math.inf if state.valid_loss is None else state.valid_loss):
            state.valid_loss = loss
            optimiser.keep(weights)
        return loss

    def _save(self, out: Path) -> None:
        """The best model so far, and the state. Arrays that are not finite will end the run shortly."""
        state, optimiser = self.state, self.optimiser
        if self.team.rank == 0 and all(buffer.sum().isfinite() for buffer in optimiser.buffers.values()):
            state.saved_step, self.saved_at = state.step, state.seconds
            card = self.start.config.training | {"steps": state.step, "valid_loss": state.valid_loss}
            model = replace(
                self.start,
                config=msgspec.structs.replace(self.start.config, training=card),
                weights=self._weights(optimiser.average if state.valid_loss is None else optimiser.best),
            )
            save_state(model, state, optimiser.state(), out)

    def _weights(self, buffer: torch.Tensor) -> Arrays:
        self.optimiser.use(buffer)
        weights = to_checkpoint(self.model).weights
        self.optimiser.use(self.optimiser.weights)
        return weights

    def _precision(self) -> AbstractContextManager[object]:
        """A CPU's stand-ins choose their own."""
        mixed = self.settings.machine.precision == "bfloat16" and self.settings.machine.device.startswith(
            "cuda"
        )
        return torch.autocast("cuda" if mixed else "cpu", torch.bfloat16, enabled=mixed)
