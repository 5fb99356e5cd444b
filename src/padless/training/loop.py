"""The one training loop. Every worker runs it, each on its share of every batch."""

import math
import pkgutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
import torch

from padless.core.errors import PadlessError
from padless.torch.fused import fuse
from padless.torch.running import Runner
from padless.torch.saving import from_checkpoint, to_checkpoint
from padless.training.batches import in_batches, shuffled_batches, split_evenly
from padless.training.job import Examples, Job, Status
from padless.training.optimiser import Optimiser
from padless.training.schedule import Schedule
from padless.training.team import Team

Weights = dict[str, np.ndarray]
TRAINING_PER_CHECK = 25  # tokens learned from for each token validated on: checks take 1 to 2% of the time


class Trainer:
    def __init__(self, job: Job, team: Team) -> None:
        self.plan, self.recipe, self.team = job.plan, job.plan.recipe, team
        machine, kind = job.plan.machine, pkgutil.resolve_name(job.plan.examples)
        self.train: Examples = kind(job.train, self.recipe)
        self.valid: Examples = kind(job.valid, self.recipe)
        self.model = from_checkpoint(job.start, "the model").to(machine.device).train()
        self.optimiser = Optimiser(self.model, self.recipe, team, machine.dtype)
        self.fused = machine.device == "cpu"
        self.runner = Runner.plain(
            fuse(self.model, machine.dtype) if self.fused else self.model, machine.device
        )
        self.schedule = Schedule(may_end_early=job.plan.steps is None)
        self.status = Status(workers=team.size)
        self.best = self.optimiser.weights.clone()

    def run(
        self, report: Callable[[Status], None], asked_to_stop: Callable[[], bool]
    ) -> tuple[Weights, Status]:
        """Train to the end. Gives the weights that did best on validation."""
        status, optimiser, recipe = self.status, self.optimiser, self.recipe
        check_every = max(25, round(TRAINING_PER_CHECK * self.valid.sizes.sum() / recipe.batch_tokens))
        seconds = None if self.plan.deadline is None else max(self.plan.deadline - time.time(), 1e-3)
        began = time.monotonic()
        for batch in shuffled_batches(self.train.sizes, recipe.batch_tokens, recipe.seed):
            self._add_gradients(batch)
            if self.team.rank == 0:  # one clock and one ear, so that all workers decide alike
                optimiser.notes[2] = 0 if seconds is None else (time.monotonic() - began) / seconds
                optimiser.notes[3] = asked_to_stop()
            self.team.add_up(optimiser.message)
            loss, terms, spent, stop = optimiser.notes.tolist()
            if not math.isfinite(loss):
                status.ended_by = "a loss that was not finite"
                break
            if self.plan.steps is not None:
                spent = status.step / self.plan.steps
            optimiser.step(self.schedule.rate(status.step, spent), terms)

            status.step += 1
            status.tokens += int(self.train.sizes[batch].sum())
            status.epochs += len(batch) / len(self.train.sizes)
            status.loss = loss / terms if status.loss is None else 0.9 * status.loss + 0.1 * loss / terms
            status.seconds = time.monotonic() - began
            status.done = spent or None
            status.ended_by = self._reason_to_end(spent, stop)
            if status.ended_by:
                self._check(optimiser.weights)
                self._check(optimiser.average)
                break
            if status.step % check_every == 0:
                self.schedule.note(status.step, self._check(optimiser.average))
            report(status)
        if status.valid_loss is None:
            raise PadlessError(f"training diverged at step {status.step}. Lower learning_rate.")
        optimiser.weights.copy_(self.best)
        return {name: weight.copy() for name, weight in to_checkpoint(self.model).weights.items()}, status

    def _add_gradients(self, batch: np.ndarray) -> None:
        mine = split_evenly(batch, self.train.costs, self.team.size)[self.team.rank]
        if len(mine):
            noise = np.random.default_rng([self.recipe.seed, self.status.step, self.team.rank, 1])
            seed = int(noise.integers(2**62))
            (torch.default_generator.manual_seed if self.fused else torch.manual_seed)(seed)
            with self._precision():
                loss, terms = self.train.loss(self.runner, mine, noise)
            loss.backward()
            self.optimiser.notes[0], self.optimiser.notes[1] = loss.detach(), terms

    def _reason_to_end(self, spent: float, stop: float) -> str | None:
        if stop:
            return "an interrupt"
        if spent >= 1 or self.status.step == self.plan.steps:
            return "the budget"
        return "validation" if self.schedule.wound_down(self.status.step) >= 1 else None

    @torch.no_grad()
    def _check(self, weights: torch.Tensor) -> float:
        """The validation loss of these weights, which are kept if they are the best so far."""
        current, total = self.optimiser.weights.clone(), weights.new_zeros(1)
        self.optimiser.weights.copy_(weights)
        self.model.eval()
        mine = split_evenly(np.arange(len(self.valid.sizes)), self.valid.costs, self.team.size)[
            self.team.rank
        ]
        for batch in in_batches(mine, self.valid.sizes, max(self.recipe.batch_tokens // self.team.size, 1)):
            with self._precision():
                total += self.valid.loss(self.runner, batch, None)[0]
        self.team.add_up(total)
        self.model.train()
        self.optimiser.weights.copy_(current)
        loss = float(total) / int(self.valid.sizes.sum())
        if loss < (math.inf if self.status.valid_loss is None else self.status.valid_loss):
            self.status.valid_loss = loss
            self.best.copy_(weights)
        return loss

    def _precision(self) -> AbstractContextManager[object]:
        machine = self.plan.machine
        mixed = machine.precision == "bfloat16" and not self.fused
        return torch.autocast(torch.device(machine.device).type, torch.bfloat16, enabled=mixed)
