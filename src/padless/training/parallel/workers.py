"""Running a job: in a worker process for each core where that wins, else in this one."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec
import safetensors.numpy
import torch

from padless.core.errors import PadlessError
from padless.data.arrays import Arrays
from padless.training.parallel.allocator import ALLOCATOR
from padless.training.parallel.cluster import Cluster
from padless.training.parallel.team import SharedMemoryTeam, Team
from padless.training.sizing import most_workers
from padless.training.state import TrainerState
from padless.training.trainer import Job, Trainer

FEWEST_TOKENS_EACH = 512  # with less of a batch, a worker spends longer on the exchange than on its share
LEAST_WORK_FOR_A_THREAD = 2**24  # tokens times the width squared; with less, one thread is faster than two
SHORT_RUN_SECONDS, SHORT_RUN_STEPS = 6, 30  # over before new processes have paid for their start


Report = Callable[[TrainerState], None]


def count_workers(job: Job) -> int:
    """How many processes to start; 0 to train in this one."""
    plan, weights = job.plan, sum(weight.size for weight in job.start.weights.values())
    brief = plan.deadline is not None and plan.deadline - time.time() < SHORT_RUN_SECONDS
    few_steps = plan.steps is not None and plan.steps <= SHORT_RUN_STEPS
    in_a_script = plan.examples.startswith("__main__:")  # which a worker cannot import
    if plan.machine.device != "cpu" or brief or few_steps or in_a_script or os.name != "posix":
        return 0
    shares = plan.recipe.batch_tokens // FEWEST_TOKENS_EACH
    return max(1, min(plan.machine.threads, shares, most_workers(weights)))


def launch(
    job: Job, folder: Path, cluster: Cluster | None, report: Report, stop: threading.Event
) -> tuple[Arrays, TrainerState]:
    """`folder` is where other processes will find the job."""
    if cluster:
        job.write(folder)
        cluster.send(folder)
    elif workers := count_workers(job):
        job.write(folder)
        return _in_workers(job, workers, folder.absolute(), report, stop)
    return in_this_process(job, cluster or Team(), report, stop)


def in_this_process(
    job: Job, team: Team, report: Report, stop: threading.Event
) -> tuple[Arrays, TrainerState]:
    threads, device = torch.get_num_threads(), job.plan.machine.device
    torch.set_num_threads(job.plan.machine.threads)
    try:
        with torch.random.fork_rng([device] if device.startswith("cuda") else []), torch.enable_grad():
            return Trainer(job, team).run(report, stop.is_set)
    finally:
        torch.set_num_threads(threads)


@contextmanager
def interrupts_as_requests() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event, so that the work so far can be kept. A second one is not caught."""
    stop = threading.Event()

    def ask(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                restore.callback(signal.signal, number, signal.signal(number, ask))
        yield stop


def _in_workers(
    job: Job, count: int, folder: Path, report: Report, stop: threading.Event
) -> tuple[Arrays, TrainerState]:
    work = job.plan.recipe.batch_tokens * job.start.settings.d_model**2
    threads = max(min(job.plan.machine.threads, work // LEAST_WORK_FOR_A_THREAD) // count, 1)
    workers: list[subprocess.Popen[bytes]] = []
    failed: list[int] = []
    (folder / ".meeting").unlink(missing_ok=True)  # a killed run leaves its addresses there

    def watch(rank: int) -> None:
        if workers[rank].wait():  # the others would wait for it for ever
            failed.append(rank)
            for worker in workers:
                worker.kill()

    with ExitStack() as files:
        memory, *errors = (files.enter_context(_memory_file()) for _ in range(1 + count))
        weights = sum(weight.size for weight in job.start.weights.values())
        memory.truncate(SharedMemoryTeam.bytes_needed(count, weights))
        with ThreadPoolExecutor(count) as watchers:
            try:
                workers.extend(_start(folder, n, count, threads, memory, errors[n]) for n in range(count))
                watchers.map(watch, range(count))
                status = _follow(workers[0], report, stop)
            finally:
                for worker in workers:
                    with worker:
                        worker.kill()
        if status is None:
            errors[failed[0]].seek(0)
            raise _failure(
                f"{failed[0] + 1} of {count}", workers[failed[0]].returncode, errors[failed[0]].read()
            )
    return safetensors.numpy.load_file(folder / ".weights"), status


def _follow(first: subprocess.Popen[bytes], report: Report, stop: threading.Event) -> TrainerState | None:
    """Its last status, unless it failed."""
    assert first.stdout is not None
    assert first.stdin is not None
    for line in first.stdout:
        report(status := msgspec.json.decode(line, type=TrainerState))
        if stop.is_set():
            with suppress(BrokenPipeError):
                os.write(first.stdin.fileno(), b"\n")
    return None if first.wait() else status


def _failure(which: str, code: int, errors: bytes) -> Exception:
    last_words = "".join(errors.decode(errors="replace").strip().splitlines()[-1:])
    if code in (os.EX_IOERR, os.EX_DATAERR):
        return (OSError if code == os.EX_IOERR else PadlessError)(last_words)
    cause = last_words if code > 0 else f"signal {-code}; it may have run out of memory"
    return PadlessError(f"training worker {which} stopped: {cause}. --resume carries on from the last save.")


def _memory_file() -> IO[bytes]:
    """On Linux, one that needs no room on a disk or in /dev/shm."""
    return (
        os.fdopen(os.memfd_create("padless"), "r+b") if sys.platform == "linux" else tempfile.TemporaryFile()
    )


def _start(
    folder: Path, rank: int, count: int, threads: int, memory: IO[bytes], errors: IO[bytes]
) -> subprocess.Popen[bytes]:
    """A fresh interpreter, which unlike multiprocessing's does not run the caller's script again."""
    settings = {
        "GLOO_SOCKET_IFNAME": next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0")),
        "OMP_NUM_THREADS": str(threads),
        "GOMP_SPINCOUNT": "1000",  # by default threads spin so long that a busy core slows a run tenfold
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    arguments = map(str, (folder, rank, count, threads, memory.fileno()))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "padless.training.parallel.worker", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        pass_fds=[memory.fileno()],
        env=ALLOCATOR | os.environ | settings,
        start_new_session=True,  # Ctrl-C reaches the parent alone
    )
