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
import psutil
import safetensors.numpy
import torch

from padless.core.errors import PadlessError
from padless.training.allocator import ALLOCATOR
from padless.training.job import Job, Status
from padless.training.loop import Trainer, Weights
from padless.training.team import Team

FEWEST_TOKENS_EACH = 512  # with less of a batch, a worker spends longer on the exchange than on its share
BYTES_PER_WEIGHT = 36  # for one worker: the weight, its gradient, moments, average, best value and copies
BYTES_PER_PROCESS = 10**9
SHORT_RUN_SECONDS, SHORT_RUN_STEPS = 6, 30  # over before new processes have paid for their start


def count_workers(job: Job) -> int:
    """How many processes to start; 0 to train in this one."""
    plan, weights = job.plan, sum(weight.size for weight in job.start.weights.values())
    brief = plan.deadline is not None and plan.deadline - time.time() < SHORT_RUN_SECONDS
    few_steps = plan.steps is not None and plan.steps <= SHORT_RUN_STEPS
    if plan.machine.device != "cpu" or brief or few_steps or os.name != "posix":
        return 0
    spare = psutil.virtual_memory().total - BYTES_PER_WEIGHT * weights
    room = 1 + spare // (12 * weights + BYTES_PER_PROCESS)  # each has gradients and a working copy
    return max(1, min(plan.machine.threads, plan.recipe.batch_tokens // FEWEST_TOKENS_EACH, room))


def launch(job: Job, report: Callable[[Status], None], stop: threading.Event) -> tuple[Weights, Status]:
    if workers := count_workers(job):
        with tempfile.TemporaryDirectory(prefix="padless-") as folder:
            return _in_workers(job, workers, Path(folder), report, stop)
    threads = torch.get_num_threads()
    torch.set_num_threads(job.plan.machine.threads)
    try:
        with torch.random.fork_rng(), torch.enable_grad():
            return Trainer(job, Team()).run(report, stop.is_set)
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
    job: Job, count: int, folder: Path, report: Callable[[Status], None], stop: threading.Event
) -> tuple[Weights, Status]:
    job.write(folder)
    threads = job.plan.machine.threads // count
    workers: list[subprocess.Popen[bytes]] = []
    failed: list[int] = []

    def watch(rank: int) -> None:
        if workers[rank].wait():  # the others would wait for it for ever
            failed.append(rank)
            for worker in workers:
                worker.kill()

    with ThreadPoolExecutor(count) as watchers, _memory_file() as memory:
        memory.truncate(Team.bytes_needed(count, sum(weight.size for weight in job.start.weights.values())))
        try:
            workers.extend(_start(folder, rank, count, threads, memory.fileno()) for rank in range(count))
            watchers.map(watch, range(count))
            first = workers[0]
            assert first.stdout is not None
            assert first.stdin is not None
            for line in first.stdout:
                report(status := msgspec.json.decode(line, type=Status))
                if stop.is_set():
                    with suppress(BrokenPipeError):
                        os.write(first.stdin.fileno(), b"\n")
            first.wait()
        finally:
            for worker in workers:
                with worker:
                    worker.kill()
    if workers[0].returncode:
        last_words = (folder / f"errors{failed[0]}").read_text(errors="replace").strip().splitlines()
        code = workers[failed[0]].returncode
        cause = (
            last_words[-1] if code > 0 and last_words else f"signal {-code}; it may have run out of memory"
        )
        raise PadlessError(f"training worker {failed[0] + 1} of {count} stopped: {cause}")
    return safetensors.numpy.load_file(folder / "weights"), status


def _memory_file() -> IO[bytes]:
    """On Linux, one that is never written to disk and is not bound by the size of /dev/shm."""
    return (
        os.fdopen(os.memfd_create("padless"), "r+b") if sys.platform == "linux" else tempfile.TemporaryFile()
    )


def _start(folder: Path, rank: int, count: int, threads: int, memory: int) -> subprocess.Popen[bytes]:
    """A fresh interpreter, which unlike multiprocessing's does not run the caller's script again."""
    settings = {
        "GLOO_SOCKET_IFNAME": next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0")),
        "OMP_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    with (folder / f"errors{rank}").open("wb") as errors:
        return subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "padless.training.worker",
                *map(str, (folder, rank, count, threads, memory)),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            pass_fds=[memory],
            env=ALLOCATOR | os.environ | settings,
            start_new_session=True,  # Ctrl-C reaches the parent alone
        )
