"""One worker process: `python -m padless.training.parallel.worker FOLDER RANK WORKERS THREADS MEMORY_FILE`.

The first worker writes a status line to standard output now and then. A line on standard input asks it to
wind up. The end of standard input means that the parent is gone, and ends any worker at once.
"""

import os
import signal
import sys
import threading
from pathlib import Path

import msgspec
import torch

from padless.core.checkpoint import write_tensors
from padless.core.errors import PadlessError
from padless.training.parallel.team import SharedMemoryTeam, Team
from padless.training.state import TrainerState
from padless.training.trainer import Job, Trainer


def main(folder: Path, rank: int, workers: int, threads: int, memory_file: int) -> None:
    stop = threading.Event()

    def listen() -> None:
        while os.read(sys.stdin.fileno(), 64):
            stop.set()
        os._exit(1)

    def report(status: TrainerState) -> None:
        if rank == 0:
            os.write(sys.stdout.fileno(), msgspec.json.encode(status) + b"\n")

    # A shutdown or a job scheduler signals every process, and not only the parent.
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    threading.Thread(target=listen, daemon=True).start()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    meeting = (folder / ".meeting").as_uri()
    team = SharedMemoryTeam(rank, workers, meeting, memory_file) if workers > 1 else Team()
    weights, _ = Trainer(Job.read(folder), team).run(report, stop.is_set)
    if rank == 0:
        write_tensors(weights, folder / ".weights")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
    except PadlessError as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(os.EX_DATAERR)
    except OSError as error:
        print(error.strerror or error, file=sys.stderr, flush=True)
        os._exit(os.EX_IOERR)
    os._exit(0)  # taking PyTorch down in order takes longer than the budget has left
