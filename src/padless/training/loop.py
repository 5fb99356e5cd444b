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
from padless.training.job import DIVERGED, Examples, Job, Status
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

    def run(
        self, report: Callable[[Status], None], asked_to_stop: Callable[[], bool]
    ) -> tuple[Weights, Status]:
        """Train to the end. Gives the weights that did best on validation."""
        status, optimiser, recipe = self.status, self.optimiser, self.recipe
        valid_steps, epoch = (part.sizes.sum() / recipe.batch_tokens for part in (self.valid, self.train))
        # Checks come at doubling steps, since a run may be at its best early, until they are this far apart.
        check_every = max(25, round(min(TRAINING_PER_CHECK * valid_steps, 2 * epoch)))
        next_check = min(max(25, round(4 * valid_steps)), check_every)
        seconds = None if self.plan.deadline is None else max(self.plan.deadline - time.time(), 1e-3)
        began = time.monotonic()
        for batch in shuffled_batches(self.train.sizes, recipe.batch_tokens, recipe.seed):
            notes = [*self._add_gradients(batch), 0.0, 0.0]
            if self.team.rank == 0:  # one clock and one ear, so that all workers decide alike
                notes[2:] = 0 if seconds is None else (time.monotonic() - began) / seconds, asked_to_stop()
            loss, terms, spent, stop = self.team.add_up(*notes)
            terms = max(terms, 1)
            if not math.isfinite(loss):
                status.ended_by = DIVERGED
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
            if status.step == next_check:
                next_check += min(next_check, check_every)
                self.schedule.note(status.step, self._check(optimiser.average))
            report(status)
        if status.valid_loss is None:
            raise PadlessError(f"training diverged at step {status.step}. Lower learning_rate.")
        optimiser.use(optimiser.best)
        return {name: weight.copy() for name, weight in to_checkpoint(self.model).weights.items()}, status

    def _add_gradients(self, batch: np.ndarray) -> tuple[float, float]:
        """For this worker's share. Gives its summed loss and number of terms."""
        mine = split_evenly(batch, self.train.costs, self.team.size)[self.team.rank]
        if not len(mine):
            return 0, 0
        noise = np.random.default_rng([self.recipe.seed, self.status.step, self.team.rank, 1])
        seed = int(noise.integers(2**62))
        (torch.default_generator.manual_seed if self.fused else torch.manual_seed)(seed)
        with self._precision():
            loss, terms = self.train.loss(self.runner, mine, noise)
        loss.backward()
        return loss.item(), terms

    def _reason_to_end(self, spent: float, stop: float) -> str | None:
        if stop:
            return "an interrupt"
        if spent >= 1 or self.status.step == self.plan.steps:
            return "the budget"
        return "validation" if self.schedule.wound_down(self.status.step) >= 1 else None

    @torch.no_grad()
    def _check(self, weights: torch.Tensor) -> float:
        """The validation loss of these weights, which are kept if they are the best so far."""
        self.optimiser.use(weights)
        self.model.eval()
        mine = split_evenly(np.arange(len(self.valid.sizes)), self.valid.costs, self.team.size)[
            self.team.rank
        ]
        batches = in_batches(mine, self.valid.sizes, max(self.recipe.batch_tokens // self.team.size, 1))
        with self._precision():
            found = [self.valid.loss(self.runner, batch, None) for batch in batches]
        self.model.train()
        self.optimiser.use(self.optimiser.weights)
        summed, terms = self.team.add_up(float(sum(one[0] for one in found)), sum(one[1] for one in found))
        loss = summed / terms
        if loss < (math.inf if self.status.valid_loss is None else self.status.valid_loss):
            self.status.valid_loss = loss
            self.optimiser.keep(weights)
        return loss

    def _precision(self) -> AbstractContextManager[object]:
        machine = self.plan.machine
        mixed = machine.precision == "bfloat16" and not self.fused
        return torch.autocast(torch.device(machine.device).type, torch.bfloat16, enabled=mixed)
