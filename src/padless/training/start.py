"""Where every task's training begins: with the options, the folder, and the run that it may already hold."""

import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from padless.core import checkpoint
from padless.core.checkpoint import Folder
from padless.core.errors import PadlessError
from padless.data.lines import File
from padless.torch.machine import Machine
from padless.training import cluster as torchrun
from padless.training.cluster import Cluster
from padless.training.job import PLAN, Job
from padless.training.launch import in_this_process, interrupts_as_requests
from padless.training.options import Options
from padless.training.resuming import MAY_CHANGE, Changed, Earlier
from padless.training.run import Run
from padless.training.state import STATE, read_notes
from padless.training.workspace import workspace

Model = TypeVar("Model")


def train(
    task: type[Model],
    work: Callable[[Run], Model],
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
        run = Run(task, options, machine, began, space, closing, given, earlier, cluster, *where)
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


def _earlier(folder: Path, facts: dict[str, Any], resume: bool, overwrite: bool) -> Earlier | None:
    """After torchrun's restart, the folder may still hold what `overwrite` was to replace."""
    with suppress(Changed) if overwrite else ExitStack():
        earlier = Earlier.find(folder)
        if earlier:
            earlier.check_same(facts)
        if earlier and (earlier.status or not overwrite):
            return earlier
    return None


def _stopped(error: OSError, folder: Path) -> PadlessError:
    cause = f"training in {folder} cannot go on: {error.strerror or error}."
    if (folder / STATE).exists():
        step = read_notes(folder).status.step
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
