"""One worker process: `python -m padless.training.worker FOLDER RANK WORKERS THREADS MEMORY_FILE`.

The first worker writes a status line to standard output now and then. A line on standard input asks it to
wind up. The end of standard input means that the parent is gone, and ends any worker at once.
"""

import os
import sys
import threading
from pathlib import Path

import msgspec
import safetensors.numpy
import torch

from padless.core.errors import PadlessError
from padless.training.job import Job, Status
from padless.training.loop import Trainer
from padless.training.team import Team


def main(folder: Path, rank: int, workers: int, threads: int, memory_file: int) -> None:
    stop = threading.Event()

    def listen() -> None:
        while os.read(sys.stdin.fileno(), 64):
            stop.set()
        os._exit(1)

    def report(status: Status) -> None:
        if rank == 0:
            os.write(sys.stdout.fileno(), msgspec.json.encode(status) + b"\n")

    threading.Thread(target=listen, daemon=True).start()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    team = Team.join(rank, workers, (folder / "meeting").as_uri(), memory_file)
    weights, status = Trainer(Job.read(folder), team).run(report, stop.is_set)
    if rank == 0:
        safetensors.numpy.save_file(weights, folder / "weights")
    report(status)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
    except PadlessError as error:
        sys.exit(str(error))
    os._exit(0)  # taking PyTorch down in order takes longer than the budget has left
