"""One worker process, which `workers.py` starts with an `Assignment` as its argument.

The first worker writes the trainer's state to standard output after each step. A line on standard input asks
a worker to save and stop. A worker ends at once when its parent is gone.
"""

import os
import select
import signal
import sys
import threading
from typing import NoReturn

import msgspec

from padless.errors import PadlessError
from padless.host.signals import STOPPING

# Exit statuses. With the first two, standard error ends with MESSAGE_MARK and a message for the user.
REFUSED, SYSTEM_ERROR, LOST_ANOTHER = 65, 74, 75
MESSAGE_MARK = "\0"


class Assignment(msgspec.Struct, kw_only=True):
    parent: int  # its process id
    rank: int
    workers: int
    threads: int
    # The rest are open file descriptors, so no path has to survive the trip.
    job: list[int]
    memory: int
    links: list[int]
    result: int


def main() -> NoReturn:
    assignment, stop = msgspec.json.decode(sys.argv[1], type=Assignment), threading.Event()
    for number in STOPPING:  # a shutdown or a job scheduler signals every process, and not only the parent
        signal.signal(number, lambda *_: stop.set())
    threading.Thread(target=_listen, args=(assignment.parent, stop), daemon=True).start()
    try:
        _train(assignment, stop)
    except ConnectionError:
        os._exit(LOST_ANOTHER)
    except PadlessError as error:
        _fail(REFUSED, error)
    except OSError as error:
        _fail(SYSTEM_ERROR, error.strerror or error)
    os._exit(0)  # taking PyTorch down in order takes longer than the budget has left


def _listen(parent: int, stop: threading.Event) -> NoReturn:
    """The pipe ends with the parent, unless the parent has forked a process that still holds it."""
    while os.getppid() == parent:
        if select.select([sys.stdin], [], [], 0.5)[0]:
            if not os.read(sys.stdin.fileno(), 64):
                break
            stop.set()
    os._exit(LOST_ANOTHER)


def _train(assignment: Assignment, stop: threading.Event) -> None:
    # These take seconds to import, in which the parent must already be watched.
    import safetensors.numpy
    import torch

    from padless.training.parallel.transfer import from_files
    from padless.training.state import TrainerState
    from padless.training.team import SharedMemoryTeam, Team
    from padless.training.trainer import Job, Trainer

    def report(state: TrainerState) -> None:
        if assignment.rank == 0:
            os.write(sys.stdout.fileno(), msgspec.json.encode(state) + b"\n")

    torch.set_num_threads(assignment.threads)
    torch.set_flush_denormal(True)
    team = Team()
    if assignment.workers > 1:
        team = SharedMemoryTeam(assignment.rank, assignment.workers, assignment.links, assignment.memory)
    job = from_files([os.fdopen(descriptor, "rb") for descriptor in assignment.job])
    assert isinstance(job, Job)
    weights, _ = Trainer(job, team).run(report, stop.is_set)
    if assignment.rank == 0:
        with os.fdopen(assignment.result, "wb") as file:
            file.write(safetensors.numpy.save(weights))


def _fail(status: int, message: object) -> NoReturn:
    print(MESSAGE_MARK, message, file=sys.stderr, flush=True)
    os._exit(status)


if __name__ == "__main__":
    main()
