"""Workers that torchrun started, on one machine or several.

The first one reads the data and writes the model. The others get the job from it, so they need no files.
"""

import atexit
import os
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import torch
import torch.distributed as dist
from torch import Tensor

from padless.core.cores import usable_cores
from padless.core.errors import PadlessError
from padless.torch.machine import Machine
from padless.training.parallel.team import Team

# A process that dies is noticed at once. A machine that falls silent is given up after this long,
PATIENCE = timedelta(minutes=10)
PATIENCE_FOR_THE_FIRST = timedelta(days=2)  # but for the first while it reads the data or scores the model
BYTES_AT_ONCE = 2**24


def is_launched() -> bool:
    return dist.is_torchelastic_launched() and int(os.environ["WORLD_SIZE"]) > 1


def is_first() -> bool:
    return not is_launched() or os.environ["RANK"] == "0"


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

    def __init__(self, device: str | None, precision: str, threads: int | None) -> None:
        place, neighbours = int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
        if device == "cuda" or (device is None and torch.cuda.is_available()):
            device = f"cuda:{place}"
        machine = Machine.choose(device, precision, threads or max(usable_cores() // neighbours, 1))
        self._has_gpu = machine.device.startswith("cuda")
        if self._has_gpu:
            torch.cuda.set_device(machine.device)
        self._first_here = int(os.environ["RANK"]) - place
        with _in_contact():
            self._hosts, self._patient = _group("gloo", PATIENCE), _group("gloo", PATIENCE_FOR_THE_FIRST)
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        gpus, slow, restarts = self.add_up(self._has_gpu, machine.precision == "float32", was_restarted())
        if 0 < gpus < self.size:
            raise PadlessError("some workers have a GPU and some have none. Give them all --device cpu.")
        self._devices = _group("nccl", PATIENCE) if gpus else self._hosts
        self.machine = replace(machine, precision="float32" if slow else machine.precision, copies=self.size)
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

    def send(self, folder: Path) -> None:
        """From the first worker, while the others `receive`. Hidden files stay behind."""
        names = [path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file()]
        with _in_contact():
            self._tell(0, {name: (folder / name).stat().st_size for name in names})
            for rank in self._places(folder):
                for name in names if rank else []:
                    with (folder / name).open("rb") as file:
                        while data := bytearray(file.read(BYTES_AT_ONCE)):
                            dist.send(torch.frombuffer(data, dtype=torch.uint8), rank, self._patient)
            dist.barrier(self._patient)  # every machine has its copy
            dist.barrier(self._patient)  # and has opened what it needs

    @contextmanager
    def receive(self) -> Iterator[Path]:
        """The first worker's folder, or this machine's one copy of it, which lasts until the block's end."""
        with _in_contact():
            sizes = self._tell(0)
        with tempfile.TemporaryDirectory(prefix="padless-") as folder:
            with _in_contact():
                places = self._places(Path(folder))
                for name, size in sizes.items() if self.rank == self._first_here else []:
                    Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                    with Path(folder, name).open("wb") as file:
                        for start in range(0, size, BYTES_AT_ONCE):
                            data = torch.empty(min(size - start, BYTES_AT_ONCE), dtype=torch.uint8)
                            dist.recv(data, 0, self._patient)
                            file.write(data.numpy().data)
                dist.barrier(self._patient)
            yield Path(places[self._first_here])
            with _in_contact():
                dist.barrier(self._patient)

    def _places(self, folder: Path) -> dict[int, str]:
        """Each machine's first worker, and its folder."""
        mine = str(folder.absolute()) if self.rank == self._first_here else None
        return {rank: place for rank in range(self.size) if (place := self._tell(rank, mine))}

    def _tell(self, rank: int, value: Any = None) -> Any:
        """That worker's value, as JSON: PyTorch's own calls for objects would unpickle it."""
        text = bytearray(msgspec.json.encode(value))
        dist.broadcast(size := torch.tensor(len(text)), rank, self._patient)
        text = text if rank == self.rank else bytearray(int(size))
        dist.broadcast(torch.frombuffer(text, dtype=torch.uint8), rank, self._patient)
        return msgspec.json.decode(text)


@cache
def _group(backend: str, patience: timedelta) -> Any:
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
