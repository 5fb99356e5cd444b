"""One session of any task's training: its options, its folder, its clock and its model's card."""

import copy
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import torch

from padless import checkpoint
from padless.checkpoint import INTERRUPTED, Checkpoint, Folder
from padless.data.files.arrays import Arrays, ArrayStore
from padless.data.files.lines import File
from padless.data.files.spool import Example, Spool
from padless.data.tokens.tokenizer import Tokenizer
from padless.errors import PadlessError, notify
from padless.host.paths import expanded
from padless.host.signals import StopSignals
from padless.model.settings import BlockSettings
from padless.pretrained import open_model
from padless.runtime.machine import Machine
from padless.torch.saving import to_checkpoint
from padless.training import sizing
from padless.training.data import Encode, encoded_blocks
from padless.training.folder import claim_folder
from padless.training.options import Options
from padless.training.parallel import cluster as torchrun
from padless.training.parallel.cluster import Cluster
from padless.training.parallel.transfer import from_files, to_files
from padless.training.parallel.workers import in_this_process, run_job, torch_threads
from padless.training.recipe import Recipe, Schedule
from padless.training.reporting import History, open_tensorboard, show_progress
from padless.training.resuming import (
    BUDGETS,
    MAY_CHANGE,
    SavedRun,
    run_before_restart,
    run_to_resume,
)
from padless.training.state import DIVERGED, STATE, Facts, TrainerState, read_header
from padless.training.trainer import Job, TrainerSettings

Model = TypeVar("Model")
SECONDS_TO_DRAW = 1
Card = dict[str, Any]  # how a model was trained, and its scores


def train(
    task: type[Model],
    work: Callable[["Session"], Model],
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
    show_card: Callable[[Card], None] | None = None,
    **settings: object,
) -> Model:
    """`work` reads a task's data and fits it. `settings` are `Options`; `minutes` counts from `began`.

    Ctrl-C or SIGTERM saves the run, and then takes its usual course. `show_card` is called before that.
    """
    began, chosen = began or time.time(), Options.chosen(settings, config)
    if resume and (overwrite or out is None):
        raise PadlessError("--resume carries on the run in --out, so it needs that, and no --overwrite")
    int8_keeps_score = getattr(task, "fine_tunes_in_int8" if start_from else "learns_in_int8", False)
    choose = partial(
        Machine.choose, precision=precision, for_training=True, int8_keeps_score=int8_keeps_score
    )
    cluster = Cluster(device, threads, choose) if torchrun.is_launched() else None
    machine = cluster.machine if cluster else choose(device, threads=threads)
    if cluster and cluster.rank:
        saved = _help_the_first(cluster)
        return task(saved, device=machine.device, threads=machine.threads)  # type: ignore[call-arg]
    restarted = cluster.was_restarted if cluster else torchrun.was_restarted()
    folder = None if out is None else _folder(out)
    facts: Facts = chosen | {"task": task.__name__}
    if start_from:
        facts["start_from"] = _file_name(start_from)

    with StopSignals() as signals, torch_threads(machine.threads), ExitStack() as closing:
        earlier = None
        if folder:
            closing.enter_context(claim_folder(folder, overwrite or resume or restarted))
            if resume:
                earlier = run_to_resume(folder, facts, msgspec.convert(chosen, Options))
            elif restarted:
                earlier = run_before_restart(folder, facts, overwrite)
        if earlier:  # which knows its budget
            given = earlier.given | {name: value for name, value in facts.items() if name not in BUDGETS}
        else:
            given = {"seed": 0} | facts
        if "start_from" in given and not start_from:  # a fine-tuning that is resumed
            is_safe = getattr(task, "fine_tunes_in_int8", False)
            as_before = choose(machine.device, threads=machine.threads, int8_keeps_score=is_safe)
            machine = replace(machine, precision=as_before.precision)
        session = Session(
            task=task,
            options=msgspec.convert(
                {name: given[name] for name in Options.__struct_fields__ if name in given}, Options
            ),
            machine=machine,
            began=began,
            store=closing.enter_context(ArrayStore(folder)),
            signals=signals,
            given={name: value for name, value in given.items() if name not in MAY_CHANGE},
            earlier=earlier,
            cluster=cluster,
            start_from=start_from,
            out=folder,
            tensorboard=tensorboard,
            encoding=encoding,
            strict=strict,
            progress=progress,
        )
        if resume and not earlier:
            session.say(f"{folder} holds no run to resume, so this one starts from the beginning")
        try:
            model = work(session)
        except OSError as error:
            raise _cannot_go_on(error, folder) from error
        saved = model.saved  # type: ignore[attr-defined]
        if cluster:
            cluster.share(to_files(saved, closing.enter_context(ArrayStore(folder))), closing)
        _check_not_stopped_elsewhere(saved, signals)
        if show_card:
            show_card(saved.config.training)
        return model


@dataclass(kw_only=True)
class Session:
    """What `train` hands to a task."""

    task: Any  # the class of the model that it trains
    options: Options
    machine: Machine
    began: float  # by time.time()
    store: ArrayStore
    signals: StopSignals
    given: Facts  # what must be the same for the run to be resumed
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

    def depends_on(self, **facts: object) -> None:
        """A resumed run stops here if these have changed."""
        facts = msgspec.json.decode(msgspec.json.encode(facts))
        if self.earlier:
            self.earlier.check_same(facts)
        self.given |= {name: value for name, value in facts.items() if value is not None}

    def note_data(self, role: str, name: str, count: int, checksum: str) -> None:
        self.names[role] = " and ".join(_file_name(part) for part in name.split(" and "))
        self.depends_on(**{f"{role}_data": f"{count:,} rows with checksum {checksum}"})

    def spool(self, role: str, name: str, numbered: Iterable[tuple[int, Example]]) -> Spool:
        """Read the "training" or "validation" examples."""
        examples = Spool.of(name, numbered, self.store.new_file())
        self.note_data(role, name, len(examples), examples.checksum)
        return examples

    def encode(
        self, train: Spool, valid: Spool, encode: Encode, tokenizer: Tokenizer
    ) -> tuple[Arrays, Arrays]:
        """As arrays on disk, which workers share."""
        if "validation" not in self.names:
            self.depends_on(validation_data=None)
        return (
            self.store.concatenate(encoded_blocks(train, encode)),
            self.store.concatenate(encoded_blocks(valid, encode)),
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

    def check_memory(self, shape: BlockSettings) -> None:
        sizing.check_fits(shape, self.machine)

    def new_checkpoint(self, kind: Callable[..., torch.nn.Module], shape: BlockSettings) -> Checkpoint:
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
        assess: Callable[[float | None], tuple[Model, Card]],
        seconds_to_finish: float,
    ) -> Model:
        """Train `saved`, which must already be fit to run, on the training and validation `arrays`.

        `assess(valid_loss)` gives the finished model and the facts for its card. `assess(None)` is a brief
        rehearsal, which compiles the kernels that it needs, so that `seconds_to_finish` holds.
        """
        state = TrainerState(schedule=Schedule(may_end_early=self.options.steps is None))
        if earlier := self.earlier:
            if earlier.state is None:
                self.say(f"The run in {earlier.folder} has finished. A larger budget carries it on.")
                (earlier.folder / STATE).unlink(missing_ok=True)  # if it was killed at the very end
                return self.task(earlier.saved, device=self.machine.device, threads=self.machine.threads)
            # Chosen once: with more or fewer cores, the same budget would buy another model.
            saved.config.settings, saved.weights = earlier.saved.config.settings, earlier.saved.weights
            state, recipe = earlier.state, msgspec.convert(earlier.saved.config.training["recipe"], Recipe)
        self.check_memory(saved.settings)
        saved.config.training = card = self._first_card(saved, recipe)
        start, deadline = _with_own_config(saved), None
        if self.options.minutes is not None and state.allowed_seconds is None:
            assess(None)
            seconds_to_finish += SECONDS_TO_DRAW if self.out else 0
            deadline = self.began + 60 * self.options.minutes - state.seconds - seconds_to_finish
        settings = TrainerSettings(
            examples=f"{examples.__module__}:{examples.__name__}",
            recipe=recipe,
            machine=self.machine,
            state=state,
            steps=self.options.steps,
            deadline=deadline,
            tokens_at_once=self.options.tokens_at_once or sizing.tokens_at_once(saved.settings, self.machine),
            out=None if self.out is None else os.fsencode(self.out),
            save_minutes=self.options.save_minutes,
        )
        saved.weights, last = self._run(Job(settings, start, *arrays))
        if last.ended_by == DIVERGED:
            notify(f"training diverged at step {last.step}; the best weights before that are kept")
        model, facts = assess(last.valid_loss)
        saved.config.training = facts | self._outcome(state, last) | card | {"ended_by": last.ended_by}
        if self.out is not None:
            checkpoint.write(saved, self.out, overwrite=True)
            if last.ended_by == INTERRUPTED:
                self.say(f"Saved at step {last.step}. The same command with --resume carries on.")
            else:
                (self.out / STATE).unlink(missing_ok=True)
        return model

    def _run(self, job: Job) -> tuple[Arrays, TrainerState]:
        first, shape = job.settings.state, job.start.settings
        with ExitStack() as closing:
            if self.cluster:
                self.cluster.share(to_files(job, self.store), closing)
            self.signals.defer()  # from here on there is work to save
            layers = "+".join(str(n) for name, n in vars(shape).items() if name.endswith("_layers"))
            doing, machine = f"Resuming at step {first.step}:" if first.step else "Training", self.machine
            self.say(
                f"{doing} {layers} layers of width {shape.d_model}, "
                f"in {machine.precision} on {machine.device}"
            )
            board = None
            if self.tensorboard is not None:
                board = closing.enter_context(open_tensorboard(self.tensorboard, first))
            history = History(self.out, first, board)
            show = closing.enter_context(show_progress(self.progress))

            def report(state: TrainerState) -> None:
                show(state)
                history.note(state)

            if self.cluster:
                return in_this_process(job, self.cluster, report, self.signals.requested)
            return run_job(job, self.store, report, self.signals.requested)

    def _first_card(self, saved: Checkpoint, recipe: Recipe) -> Card:
        return {
            "ended_by": None,
            "trained_on": self.names["training"],
            "started_from": self.given.get("start_from"),
            "weights": sum(weight.size for weight in saved.weights.values()),
            "precision": self.machine.precision,
            "recipe": msgspec.to_builtins(recipe),
            "given": self.given,
        }

    def _outcome(self, first: TrainerState, last: TrainerState) -> Card:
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


def _file_name(path: Folder) -> str:
    """For the card, which is JSON: a name on Linux need not be valid Unicode."""
    return os.fsencode(Path(path).name).decode(errors="replace")


def _folder(out: Folder) -> Path:
    folder = expanded(out)
    return folder.absolute() if str(folder).startswith("~") else folder


def _cannot_go_on(error: OSError, folder: Path | None) -> PadlessError:
    cause = f"training in {folder or tempfile.gettempdir()} cannot go on: {error.strerror or error}."
    if folder and (folder / STATE).exists():
        step = read_header(folder).state.step
        return PadlessError(f"{cause} The save of step {step} is whole; mend that, and add --resume.")
    if folder and checkpoint.is_ours(folder):
        return PadlessError(f"{cause} The model that was there is unharmed.")
    return PadlessError(cause)


def _help_the_first(cluster: Cluster) -> Checkpoint:
    """The first worker sends a job, unless that was finished before, and then the model."""
    sent = _receive(cluster)
    if isinstance(sent, Checkpoint):
        return sent
    sent.settings = msgspec.structs.replace(sent.settings, machine=cluster.machine)
    with StopSignals() as signals:
        signals.defer()
        in_this_process(sent, cluster, lambda state: None, signals.requested)
        saved = _receive(cluster)
        assert isinstance(saved, Checkpoint)
        _check_not_stopped_elsewhere(saved, signals)
        return saved


def _receive(cluster: Cluster) -> Job | Checkpoint:
    with ExitStack() as closing:  # what is mapped outlasts its file
        return from_files(cluster.share([], closing))


def _check_not_stopped_elsewhere(saved: Checkpoint, signals: StopSignals) -> None:
    """A signal that only a worker got must not pass for the end of training."""
    card = saved.config.training
    if card["ended_by"] == INTERRUPTED and not signals.requested():
        raise PadlessError(
            f"a signal stopped one of the training workers at step {card['steps']}. "
            "If the run has an --out folder, --resume carries on."
        )
