"""One session of any task's training: its options, its folder, its clock and its model's card."""

import copy
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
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
from padless.data.lines import File
from padless.data.spool import Example, Spool
from padless.data.tokenizer import Tokenizer
from padless.pretrained import open_model
from padless.torch.machine import Machine
from padless.torch.saving import to_checkpoint
from padless.training import sizing
from padless.training.data import Encode, encode_once
from padless.training.folder import workspace
from padless.training.options import Options
from padless.training.parallel import cluster as torchrun
from padless.training.parallel.cluster import Cluster
from padless.training.parallel.workers import in_this_process, interrupts_as_requests, launch
from padless.training.recipe import Recipe, Schedule
from padless.training.reporting import History, open_tensorboard, show_progress
from padless.training.state import DIVERGED, MAY_CHANGE, STATE, Changed, SavedRun, TrainerState, read_header
from padless.training.trainer import PLAN, Job, TrainerSettings

Model = TypeVar("Model")
SECONDS_TO_DRAW = 1
ARRAYS_FORMAT = 1  # raise it when a task's arrays change, so that resumed runs make them again


@dataclass
class Session:
    """What `training.session.train` hands to a task."""

    task: Any  # the class of the model that it trains
    options: Options
    machine: Machine
    began: float  # by time.time()
    workspace: Path
    closing: ExitStack
    given: dict[str, Any]  # what must be the same for the run to be resumed
    earlier: SavedRun | None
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
        sizing.check_fits(shape, self.machine)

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

    def _plan(
        self, examples: type, saved: Checkpoint, recipe: Recipe, deadline: float | None
    ) -> TrainerSettings:
        options, fresh = (
            self.options,
            TrainerState(schedule=Schedule(may_end_early=self.options.steps is None)),
        )
        return TrainerSettings(
            examples=f"{examples.__module__}:{examples.__name__}",
            recipe=recipe,
            machine=self.machine,
            status=(self.earlier and self.earlier.status) or fresh,
            steps=options.steps,
            deadline=deadline,
            tokens_at_once=options.tokens_at_once or sizing.tokens_at_once(saved.settings, self.machine),
            out=None if self.out is None else str(self.out),
            save_minutes=options.save_minutes,
        )

    def _launch(self, job: Job, stop: Any) -> tuple[Arrays, TrainerState]:
        first, shape = job.plan.status, job.start.settings
        layers = "+".join(str(n) for name, n in vars(shape).items() if name.endswith("_layers"))
        doing, machine = f"Resuming at step {first.step}:" if first.step else "Training", self.machine
        self.say(
            f"{doing} {layers} layers of width {shape.d_model}, in {machine.precision} on {machine.device}"
        )
        board = self.tensorboard and self.closing.enter_context(open_tensorboard(self.tensorboard, first))
        history = History(self.out, first, board)
        with show_progress(self.progress) as show:

            def report(status: TrainerState) -> None:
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

    def _outcome(self, first: TrainerState, last: TrainerState) -> dict[str, Any]:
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


def train(
    task: type[Model],
    work: Callable[[Session], Model],
    *,
    start_from: Folder | None = None,
    out: Folder | None = None,
    overwrite: bool = False,
    resume: bool = False,
    config: File | None = None,
    tensorboard: Folder | None = None,
    encoding: str | None = None,
    strict: bool = False,
    precision: str = "auto",
    device: str | None = None,
    threads: int | None = None,
    progress: bool = True,
    began: float | None = None,
    **settings: Any,
) -> Model:
    """`work` reads a task's data and fits it. `settings` are `Options`; `minutes` counts from `began`."""
    began, chosen = began or time.time(), Options.chosen(settings, config)
    if precision == "int8":
        raise PadlessError("int8 is for running a model; train in auto, bfloat16 or float32")
    if resume and (overwrite or out is None):
        raise PadlessError("--resume carries on the run in --out, so it needs that, and no --overwrite")
    cluster = Cluster(device, precision, threads) if torchrun.is_launched() else None
    machine = cluster.machine if cluster else Machine.choose(device, precision, threads)
    if cluster and cluster.rank:
        return _help_the_first(task, cluster)
    restarted = cluster.was_restarted if cluster else torchrun.was_restarted()
    folder = None if out is None else Path(out).expanduser()
    facts = chosen | {"task": task.__name__} | ({"start_from": Path(start_from).name} if start_from else {})

    with ExitStack() as closing:
        # A restart must not get round the refusal of a folder that holds some other model.
        space = closing.enter_context(workspace(folder, overwrite or resume or restarted))
        earlier = _earlier(folder, facts, resume, overwrite) if folder and (resume or restarted) else None
        given = (earlier.given if earlier else {"seed": 0}) | facts
        options = msgspec.convert(
            {name: given[name] for name in Options.__struct_fields__ if name in given}, Options
        )
        given = {name: value for name, value in given.items() if name not in MAY_CHANGE}
        where = start_from, folder, tensorboard, encoding, strict, progress
        run = Session(task, options, machine, began, space, closing, given, earlier, cluster, *where)
        if not earlier:
            shutil.rmtree(space)  # whatever an abandoned run has left
            space.mkdir()
        if resume and not earlier:
            run.say(f"{folder} holds no run to resume, so this one starts from the beginning")
        try:
            model = work(run)
        except OSError as error:
            raise _stopped(error, folder or space) from error
        if cluster:
            checkpoint.write(model.saved, space / "trained", overwrite=True)  # type: ignore[attr-defined]
            cluster.send(space / "trained")
        return model


def _earlier(folder: Path, facts: dict[str, Any], resume: bool, overwrite: bool) -> SavedRun | None:
    """After torchrun's restart, the folder may still hold what `overwrite` was to replace."""
    with suppress(Changed) if overwrite else ExitStack():
        earlier = SavedRun.find(folder)
        if earlier:
            earlier.check_same(facts)
        if earlier and (earlier.status or not overwrite):
            return earlier
    return None


def _stopped(error: OSError, folder: Path) -> PadlessError:
    cause = f"training in {folder} cannot go on: {error.strerror or error}."
    if (folder / STATE).exists():
        step = read_header(folder).status.step
        return PadlessError(f"{cause} The save of step {step} is whole; mend that, and add --resume.")
    return PadlessError(cause + " The model that was there is unharmed." * checkpoint.is_ours(folder))


def _help_the_first(task: Any, cluster: Cluster) -> Any:
    """The first worker sends a job, unless that was finished before, and then the model."""
    with interrupts_as_requests() as stop:
        while True:
            with cluster.receive() as folder:
                if not (folder / PLAN).exists():
                    saved = checkpoint.read(folder)
                    break
                job = Job.read(folder)
            job.plan = msgspec.structs.replace(job.plan, machine=cluster.machine)
            in_this_process(job, cluster, lambda status: None, stop)
    return task(saved, device=cluster.machine.device, threads=cluster.machine.threads)
