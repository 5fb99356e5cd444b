"""Running a job on this machine: in a worker process for each core where that wins, else in this one."""

import os
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

import msgspec
import safetensors.numpy
import torch

from padless.data.files.arrays import Arrays, ArrayStore
from padless.errors import PadlessError
from padless.host.forks import is_forked
from padless.training.parallel.allocator import ALLOCATOR
from padless.training.parallel.transfer import to_files
from padless.training.parallel.worker import LOST_ANOTHER, MESSAGE_MARK, REFUSED, SYSTEM_ERROR, Assignment
from padless.training.sizing import most_workers
from padless.training.state import TrainerState
from padless.training.team import SharedMemoryTeam, Team
from padless.training.trainer import Job, Report, Trainer

FEWEST_TOKENS_EACH = 512  # with less of a batch, a worker spends longer on the exchange than on its share
LEAST_WORK_FOR_A_THREAD = 2**24  # tokens times the width squared; with less, one thread is faster than two
SHORT_RUN_SECONDS, SHORT_RUN_STEPS = 6, 30  # over before new processes have paid for their start
SECONDS_BETWEEN_LOOKS = 0.1  # at workers that say nothing

Process = subprocess.Popen[bytes]


def run_job(
    job: Job, store: ArrayStore, report: Report, asked_to_stop: Callable[[], bool]
) -> tuple[Arrays, TrainerState]:
    """Gives the best weights, and the last state."""
    if count := count_workers(job):
        return _in_workers(job, count, store, report, asked_to_stop)
    return in_this_process(job, Team(), report, asked_to_stop)


def count_workers(job: Job) -> int:
    """How many processes to start; 0 to train in this one."""
    settings = job.settings
    in_a_script = settings.examples.startswith("__main__:")  # which a worker cannot import
    if settings.machine.device != "cpu" or in_a_script or os.name != "posix":
        return 0
    brief = settings.deadline is not None and settings.deadline - time.time() < SHORT_RUN_SECONDS
    first_step = settings.state.schedule.first_step
    few_steps = settings.steps is not None and settings.steps - first_step <= SHORT_RUN_STEPS
    if brief or few_steps:
        return 1 if is_forked() else 0  # a fresh process has a PyTorch whose threads work
    shares = settings.recipe.batch_tokens // FEWEST_TOKENS_EACH
    return max(1, min(settings.machine.threads, shares, most_workers(job.weight_count)))


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """A forked process gets one, since PyTorch would wait for the threads that its parent had."""
    before = torch.get_num_threads()
    torch.set_num_threads(1 if is_forked() else count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def in_this_process(
    job: Job, team: Team, report: Report, asked_to_stop: Callable[[], bool]
) -> tuple[Arrays, TrainerState]:
    """The caller's threads and random numbers are left as they were."""
    machine = job.settings.machine
    kind = torch.device(machine.device).type
    seeded = [] if kind == "cpu" else range(torch.get_device_module(kind).device_count())
    with torch_threads(machine.threads), torch.random.fork_rng(seeded, device_type=kind), torch.enable_grad():
        try:
            return Trainer(job, team).run(report, asked_to_stop)
        except torch.OutOfMemoryError:
            at_once = min(job.settings.tokens_at_once, job.settings.recipe.batch_tokens)
            raise PadlessError(
                f"{machine.device} ran out of memory. Set tokens_at_once below "
                f"{at_once:,}, or train a smaller model."
            ) from None


def _in_workers(
    job: Job, count: int, store: ArrayStore, report: Report, asked_to_stop: Callable[[], bool]
) -> tuple[Arrays, TrainerState]:
    work = job.settings.recipe.batch_tokens * job.start.settings.d_model**2
    threads = max(min(job.settings.machine.threads, work // LEAST_WORK_FOR_A_THREAD) // count, 1)
    files, result = to_files(job, store), store.new_file()
    workers, errors = [], []
    with ExitStack() as closing:
        memory = closing.enter_context(_memory_file())
        memory.truncate(SharedMemoryTeam.bytes_needed(count, job.weight_count))
        with _links(count) as links:
            for rank in range(count):
                assignment = Assignment(
                    parent=os.getpid(),
                    rank=rank,
                    workers=count,
                    threads=threads,
                    job=[file.fileno() for file in files],
                    memory=memory.fileno(),
                    links=links[rank],
                    result=result.fileno(),
                )
                errors.append(closing.enter_context(_memory_file()))
                workers.append(closing.enter_context(_start(assignment, errors[rank])))
                closing.callback(workers[rank].kill)
        state = _follow(workers, report, asked_to_stop)
        if state is None or workers[0].wait():
            raise _failure(workers, errors)
    result.seek(0)
    return safetensors.numpy.load(result.read()), state


def _follow(workers: list[Process], report: Report, asked_to_stop: Callable[[], bool]) -> TrainerState | None:
    """Report the first worker's states until it ends, and give the last. None as soon as any worker fails."""
    first, state = workers[0], None
    unread, has_asked = b"", False
    assert first.stdin is not None
    assert first.stdout is not None
    with selectors.DefaultSelector() as selector:
        selector.register(first.stdout, selectors.EVENT_READ)
        while True:
            if asked_to_stop() and not has_asked:
                has_asked = True
                with suppress(BrokenPipeError):
                    os.write(first.stdin.fileno(), b"\n")
            if selector.select(SECONDS_BETWEEN_LOOKS):
                if not (arrived := os.read(first.stdout.fileno(), 2**16)):
                    return state
                *lines, unread = (unread + arrived).split(b"\n")
                for line in lines:
                    report(state := msgspec.json.decode(line, type=TrainerState))
            elif any(worker.poll() for worker in workers):
                return None


def _failure(workers: list[Process], errors: list[IO[bytes]]) -> Exception:
    """The words of the worker that failed by itself, and not of those that then missed it."""
    deadline = time.monotonic() + 5
    while not (failed := [one for one in workers if one.poll() not in (None, 0, LOST_ANOTHER)]):
        if time.monotonic() > deadline:
            return PadlessError("the training workers lost contact. --resume carries on from the last save.")
        time.sleep(0.01)  # a process's files are closed a moment before it has ended
    rank, status = workers.index(failed[0]), failed[0].returncode
    errors[rank].seek(0)
    words = errors[rank].read().decode(errors="replace").strip()
    if status in (REFUSED, SYSTEM_ERROR):
        message = words.rpartition(MESSAGE_MARK)[2].strip()
        return PadlessError(message) if status == REFUSED else OSError(message)
    cause = words.rpartition("\n")[2] if status > 0 else f"signal {-status}; it may have run out of memory"
    return PadlessError(
        f"training worker {rank + 1} of {len(workers)} stopped: {cause}. "
        "--resume carries on from the last save."
    )


@contextmanager
def _links(count: int) -> Iterator[list[list[int]]]:
    """Each worker's ends of the socket pairs that join the first worker to every other."""
    with ExitStack() as closing:
        links: list[list[int]] = [[]]
        for _ in range(count - 1):
            near, far = map(closing.enter_context, socket.socketpair())
            links[0].append(near.fileno())
            links.append([far.fileno()])
        yield links


def _memory_file() -> IO[bytes]:
    """On Linux, one that needs no room on a disk or in /dev/shm."""
    if sys.platform == "linux":
        return os.fdopen(os.memfd_create("padless"), "r+b")
    return tempfile.TemporaryFile()


def _start(assignment: Assignment, errors: IO[bytes]) -> Process:
    """A fresh interpreter, which unlike multiprocessing's does not run the caller's script again."""
    settings = {
        "OMP_NUM_THREADS": str(assignment.threads),
        "GOMP_SPINCOUNT": "1000",  # by default threads spin so long that a busy core slows a run tenfold
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "padless.training.parallel.worker", msgspec.json.encode(assignment)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        pass_fds=[*assignment.job, *assignment.links, assignment.memory, assignment.result],
        env=ALLOCATOR | os.environ | settings,
        start_new_session=True,  # Ctrl-C reaches the parent alone
    )
