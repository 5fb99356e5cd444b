"""Workers that torchrun started, on one machine or several.

The first one reads the data and writes the model. The others get the job from it, so they need no files.
"""

import atexit
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import cache
from tempfile import NamedTemporaryFile
from typing import IO, TypeVar

import msgspec
import torch
import torch.distributed as dist
from torch import Tensor

from padless.errors import PadlessError
from padless.host.cores import usable_cores
from padless.runtime.machine import Machine
from padless.training.team import Team

# A process that dies is noticed at once. A machine that falls silent is given up after this long,
PATIENCE = timedelta(minutes=10)
PATIENCE_FOR_THE_FIRST = timedelta(days=2)  # but for the first while it reads the data or scores the model
BYTES_AT_ONCE = 2**24

Told = TypeVar("Told")


def is_launched() -> bool:
    return dist.is_torchelastic_launched() and int(os.environ["WORLD_SIZE"]) > 1


def was_restarted() -> bool:
    return int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0)) > 0


@contextmanager
def _in_contact() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = "did not answer in time" if "timed out" in str(error).lower() else "has stopped"
        raise PadlessError(f"another worker {cause}. Its own messages say why.") from error


class Cluster(Team):
    """As in DistributedDataParallel, each worker updates all the weights, and gloo or NCCL sums gradients."""

    def __init__(self, device: str | None, threads: int | None, choose: Callable[..., Machine]) -> None:
        place, neighbours = int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
        if device == "cuda" or (device is None and torch.cuda.is_available()):
            device = f"cuda:{place}"
        machine = choose(device, threads=threads or max(usable_cores() // neighbours, 1))
        self._has_gpu = machine.device.startswith("cuda")
        if self._has_gpu:
            torch.cuda.set_device(machine.device)
        self._first_here = int(os.environ["RANK"]) - place
        self._neighbours = neighbours  # the workers on this machine
        with _in_contact():
            self._hosts, self._patient = _group("gloo", PATIENCE), _group("gloo", PATIENCE_FOR_THE_FIRST)
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        gpus, slow, restarts = self.add_up(self._has_gpu, machine.precision != "bfloat16", was_restarted())
        if 0 < gpus < self.size:
            raise PadlessError("some workers have a GPU and some have none. Give them all --device cpu.")
        self._devices = _group("nccl", PATIENCE) if gpus else self._hosts
        precision = "float32" if slow and machine.precision == "bfloat16" else machine.precision
        self.machine = replace(machine, precision=precision, copies=self.size)
        self.was_restarted = restarts > 0  # only the machines whose own workers failed count a restart

    def add_gradients(self, places: list[slice]) -> Tensor:
        with _in_contact():
            dist.all_reduce(self._gradients, group=self._devices)
        return self._gradients

    def add_up(self, *numbers: float) -> list[float]:
        sums = torch.tensor(numbers, dtype=torch.float64)
        with _in_contact():
            dist.all_reduce(sums, group=self._hosts)
        return sums.tolist()

    def follow_first(self, *buffers: Tensor) -> None:
        with _in_contact():
            for buffer in buffers:
                dist.broadcast(buffer, 0, group=self._devices)

    def share(self, files: Sequence[IO[bytes]], closing: ExitStack) -> list[IO[bytes]]:
        """Each machine's one copy of the first worker's files. The other workers give none."""
        with _in_contact():
            sizes = self._tell(0, [file.seek(0, os.SEEK_END) for file in files], list[int])
            copies, leaders = self._files_of_this_machine(len(sizes), closing)
            for number, size in enumerate(sizes):
                for start in range(0, size, BYTES_AT_ONCE):
                    data = bytearray(min(size - start, BYTES_AT_ONCE))
                    if self.rank == 0:
                        files[number].seek(start)
                        data[:] = files[number].read(len(data))
                        for rank in leaders[1:]:
                            dist.send(torch.frombuffer(data, dtype=torch.uint8), rank, self._patient)
                    elif self.rank in leaders:
                        dist.recv(torch.frombuffer(data, dtype=torch.uint8), 0, self._patient)
                    if self.rank in leaders and (self.rank or self._neighbours > 1):
                        copies[number].write(data)
                copies[number].flush()
            dist.barrier(self._patient)
        return copies

    def _files_of_this_machine(self, count: int, closing: ExitStack) -> tuple[list[IO[bytes]], list[int]]:
        """Empty files that all of its workers have open, and the rank of each machine's first worker.

        They lose their names before anything is written to them.
        """
        with ExitStack() as named:
            mine = []
            if self.rank == self._first_here:
                mine = [named.enter_context(NamedTemporaryFile(prefix="padless-")).name for _ in range(count)]
            told = [self._tell(rank, mine, list[str]) for rank in range(self.size)]
            flags = os.O_RDWR | getattr(os, "O_TEMPORARY", 0)  # without which Windows would not share them
            files: list[IO[bytes]] = [
                closing.enter_context(os.fdopen(os.open(name, flags), "r+b"))
                for name in told[self._first_here]
            ]
            dist.barrier(self._patient)
        return files, [rank for rank, names in enumerate(told) if names]

    def _tell(self, rank: int, value: Told, kind: type[Told]) -> Told:
        """That worker's value, as JSON: PyTorch's own calls for objects would unpickle it."""
        text = bytearray(msgspec.json.encode(value))
        dist.broadcast(size := torch.tensor(len(text)), rank, self._patient)
        text = text if rank == self.rank else bytearray(int(size))
        dist.broadcast(torch.frombuffer(text, dtype=torch.uint8), rank, self._patient)
        return msgspec.json.decode(text, type=kind)


@cache
def _group(backend: str, patience: timedelta) -> dist.ProcessGroup:
    if not dist.is_initialized():
        store, rank, size = next(dist.rendezvous("env://", timeout=PATIENCE))
        store = dist.PrefixStore(_name_of_this_start(store, rank, size), store)
        dist.init_process_group("gloo", timeout=PATIENCE, world_size=size, rank=rank, store=store)
        atexit.register(dist.destroy_process_group)
    return dist.new_group(timeout=patience, backend=backend)


def _name_of_this_start(store: dist.Store, rank: int, size: int) -> str:
    """torchrun's store outlives a restart, and still holds the addresses of the workers that are gone.

    So each worker asks under a new name of its own, and the first answers until all have heard.
    """
    name = uuid.uuid4().hex
    if rank:
        store.set(f"padless/asks/{rank}", name)
        name = store.get(f"padless/answer/{name}").decode()
        store.add(f"padless/heard/{name}", 1)
        return name
    deadline = time.monotonic() + PATIENCE.total_seconds()
    while store.add(f"padless/heard/{name}", 0) < size - 1:
        if time.monotonic() > deadline:
            raise RuntimeError("timed out")
        for other in range(1, size):
            store.set(f"padless/answer/{store.get(f'padless/asks/{other}').decode()}", name)
        time.sleep(0.02)
    return name
