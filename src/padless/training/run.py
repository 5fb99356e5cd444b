"""One run of any task: its options, its folder, its clock and its model's card."""

import copy
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import torch

from padless.core import checkpoint
from padless.core.checkpoint import INTERRUPTED, Checkpoint, Folder
from padless.core.errors import PadlessError, notify
from padless.core.settings import BlockSettings
from padless.data.arrays import Arrays
from padless.data.spool import Example, Spool
from padless.data.tokenizer import Tokenizer
from padless.pretrained import open_model
from padless.torch.machine import Machine
from padless.torch.saving import to_checkpoint
from padless.training import memory
from padless.training.cluster import Cluster
from padless.training.history import History, open_tensorboard
from padless.training.job import DIVERGED, Job, Plan, Recipe, Status
from padless.training.launch import interrupts_as_requests, launch
from padless.training.options import Options
from padless.training.preparing import Encode, encode_once
from padless.training.progress import show_progress
from padless.training.resuming import Earlier
from padless.training.schedule import Schedule
from padless.training.state import STATE

Model = TypeVar("Model")
SECONDS_TO_DRAW = 1
ARRAYS_FORMAT = 1  # raise it when a task's arrays change, so that resumed runs make them again


@dataclass
class Run:
    """What `training.start.train` hands to a task."""

    task: Any  # the class of the model that it trains
    options: Options
    machine: Machine
    began: float  # by time.time()
    workspace: Path
    closing: ExitStack
    given: dict[str, Any]  # what must be the same for the run to be resumed
    earlier: Earlier | None
    cluster: Cluster | None
    start_from: Folder | None
    out: Path | None
    tensorboard: Folder | None
    encoding: str | None
    strict: bool
    progress: bool
    names: dict[str, str] = field(default_factory=dict)  # of the data, by role

    def say(self, text: str) -> None:
        if self.progress:
            print(text, file=sys.stderr)

    def depends_on(self, **facts: Any) -> None:
        """A resumed run stops here if these have changed."""
        facts = msgspec.json.decode(msgspec.json.encode(facts))
        if self.earlier:
            self.earlier.check_same(facts)
        self.given |= {name: value for name, value in facts.items() if value is not None}

    def note_data(self, role: str, name: str, count: int, checksum: str) -> None:
        self.names[role] = " and ".join(Path(part).name for part in name.split(" and "))
        self.depends_on(**{f"{role}_data": f"{count:,} rows with checksum {checksum}"})

    def spool(self, role: str, name: str, numbered: Iterable[tuple[int, Example]]) -> Spool:
        """Read the "training" or "validation" examples."""
        file = self.closing.enter_context(tempfile.TemporaryFile(dir=self.workspace))  # noqa: SIM115
        examples = Spool.of(name, numbered, file)
        self.note_data(role, name, len(examples), examples.checksum)
        return examples

    def encode(
        self, train: Spool, valid: Spool, encode: Encode, tokenizer: Tokenizer
    ) -> tuple[Arrays, Arrays]:
        """As arrays on disk, which workers share and a resumed run finds again."""
        if "validation" not in self.names:
            self.depends_on(validation_data=None)
        key = str(
            zlib.crc32(msgspec.json.encode([ARRAYS_FORMAT, self.given, tokenizer.text], order="sorted"))
        )
        return (
            encode_once(train, encode, self.workspace / "train", key),
            encode_once(valid, encode, self.workspace / "valid", key),
        )

    def open_start(self, kind: str) -> Checkpoint | None:
        """The model to fine-tune, if any. Once resumed, the run's own has all that is needed of it."""
        if self.earlier:
            return _with_own_config(self.earlier.saved) if "start_from" in self.given else None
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

    def known_tokenizer(self, start: Checkpoint | None) -> Tokenizer | None:
        """None if one is still to be learned."""
        if self.earlier:
            return Tokenizer.of(self.earlier.saved, self.earlier.folder)
        return Tokenizer.of(start, str(self.start_from)) if start else None

    def check_memory(self, shape: Any) -> None:
        memory.check_fits(shape, self.machine)

    def new_checkpoint(self, kind: Any, shape: BlockSettings) -> Checkpoint:
        self.check_memory(shape)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.options.seed)
            return to_checkpoint(kind(**asdict(shape)))

    def fit(
        self,
        examples: type,
        saved: Checkpoint,
        recipe: Recipe,
        arrays: tuple[Arrays, Arrays],
        assess: Callable[[float | None], tuple[Model, dict[str, Any]]],
        seconds_to_finish: float,
    ) -> Model:
        """Train `saved`, which must already be fit to run, on the training and validation `arrays`.

        `assess(valid_loss)` gives the finished model and the facts for its card. `assess(None)` is a brief
        rehearsal, which compiles the kernels that it needs, so that `seconds_to_finish` holds.
        """
        if earlier := self.earlier:
            if earlier.status is None:
                self.say(f"The run in {earlier.folder} has finished already")
                (earlier.folder / STATE).unlink(missing_ok=True)  # if it was killed at the very end
                return self.task(earlier.saved, device=self.machine.device, threads=self.machine.threads)
            # Chosen once: with more or fewer cores, the same budget would buy another model.
            saved.config.settings, saved.weights = earlier.saved.config.settings, earlier.saved.weights
            recipe = msgspec.convert(earlier.saved.config.training["recipe"], Recipe)
        self.check_memory(saved.settings)
        saved.config.training = card = self._first_card(saved, recipe)
        start, deadline = _with_own_config(saved), None
        if self.options.minutes is not None and not earlier:
            assess(None)
            seconds_to_finish += SECONDS_TO_DRAW * bool(self.out)
            deadline = self.began + 60 * self.options.minutes - seconds_to_finish
        job = Job(self._plan(examples, saved, recipe, deadline), start, *arrays)
        with interrupts_as_requests() as stop:
            saved.weights, status = self._launch(job, stop)
            if status.ended_by == DIVERGED:
                notify(f"training diverged at step {status.step}; the best weights before that are kept")
            model, facts = assess(status.valid_loss)
            saved.config.training = facts | self._outcome(job.plan.status, status) | card
            saved.config.training["ended_by"] = status.ended_by
            if self.out is not None:
                checkpoint.write(saved, self.out, overwrite=True)
                if status.ended_by != INTERRUPTED:
                    (self.out / STATE).unlink(missing_ok=True)
                else:
                    self.say(f"Saved at step {status.step}. The same command with --resume carries on.")
        return model

    def _plan(self, examples: type, saved: Checkpoint, recipe: Recipe, deadline: float | None) -> Plan:
        options, fresh = self.options, Status(schedule=Schedule(may_end_early=self.options.steps is None))
        return Plan(
            examples=f"{examples.__module__}:{examples.__name__}",
            recipe=recipe,
            machine=self.machine,
            status=(self.earlier and self.earlier.status) or fresh,
            steps=options.steps,
            deadline=deadline,
            tokens_at_once=options.tokens_at_once or memory.tokens_at_once(saved.settings, self.machine),
            out=None if self.out is None else str(self.out),
            save_minutes=options.save_minutes,
        )

    def _launch(self, job: Job, stop: Any) -> tuple[Arrays, Status]:
        first, shape = job.plan.status, job.start.settings
        layers = "+".join(str(n) for name, n in vars(shape).items() if name.endswith("_layers"))
        doing, machine = f"Resuming at step {first.step}:" if first.step else "Training", self.machine
        self.say(
            f"{doing} {layers} layers of width {shape.d_model}, in {machine.precision} on {machine.device}"
        )
        board = self.tensorboard and self.closing.enter_context(open_tensorboard(self.tensorboard, first))
        history = History(self.out, first, board)
        with show_progress(self.progress) as show:

            def report(status: Status) -> None:
                show(status)
                history.note(status)

            return launch(job, self.workspace, self.cluster, report, stop)

    def _first_card(self, saved: Checkpoint, recipe: Recipe) -> dict[str, Any]:
        return {
            "ended_by": None,
            "trained_on": self.names["training"],
            "started_from": self.given.get("start_from"),
            "weights": sum(weight.size for weight in saved.weights.values()),
            "precision": self.machine.precision,
            "recipe": msgspec.to_builtins(recipe),
            "given": self.given,
        }

    def _outcome(self, first: Status, last: Status) -> dict[str, Any]:
        assert last.valid_loss is not None
        return {
            "valid_loss": round(last.valid_loss, 4),
            "steps": last.step,
            "epochs": round(last.epochs, 2),
            "seconds": round(first.seconds + time.time() - self.began, 1),
            "tokens_per_second": round(last.tokens_per_second),
            "workers": last.workers,
        }


def _with_own_config(saved: Checkpoint) -> Checkpoint:
    return replace(saved, config=copy.deepcopy(saved.config))
