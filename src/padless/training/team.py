"""The workers of one run, as each of them sees the others."""

import mmap
import socket

import torch
from torch import Tensor

LINE = 16  # float32s in a cache line
NOTES = LINE
BUFFERS = 5  # that the optimiser asks for, besides the gradients


class Team:
    """A worker on its own. Every worker of a team must call the same methods in the same order."""

    rank, size = 0, 1

    def buffer(self, count: int, device: torch.device) -> Tensor:
        """Zeros, for values on which all workers agree."""
        return torch.zeros(count, device=device)

    def gradients(self, count: int, device: torch.device) -> Tensor:
        """Zeros, for this worker's own gradients."""
        self._gradients = torch.zeros(count, device=device)
        return self._gradients

    def part_of(self, count: int) -> range:
        """Those of `count` things in a buffer that this worker keeps up to date."""
        return range(count)

    def add_gradients(self, places: list[slice]) -> Tensor:
        """Every worker's, summed at least in this worker's `places`. All must have met since writing."""
        return self._gradients

    def clear_gradients(self, places: list[slice]) -> None:
        self._gradients.zero_()

    def add_parts(self, number: Tensor) -> Tensor:
        """A sum over a whole buffer, from each worker's sum over its part."""
        return number

    def add_up(self, *numbers: float) -> list[float]:
        """The sums of every worker's numbers. The workers meet."""
        return list(numbers)

    def follow_first(self, *buffers: Tensor) -> None:
        """Give all workers the first one's values."""

    def meet(self) -> None:
        """Wait until every part of each buffer is up to date."""


class SharedMemoryTeam(Team):
    """Workers on one machine hold the buffers in memory that they all map, and each updates a part.

    That is several times as fast as sending gradients through sockets.
    """

    def __init__(self, rank: int, size: int, links: list[int], memory_file: int) -> None:
        """`links` are sockets: the first worker has one to each other worker, and they have one to it."""
        self.rank, self.size = rank, size
        self._links = [socket.socket(fileno=link) for link in links]
        self._unclaimed = torch.frombuffer(mmap.mmap(memory_file, 0), dtype=torch.float32)
        self._notes, self._half = self._claim(size, NOTES), 0

    @staticmethod
    def bytes_needed(size: int, weights: int) -> int:
        return 4 * (size + BUFFERS) * (weights + LINE + NOTES)

    def buffer(self, count: int, device: torch.device) -> Tensor:
        return self._claim(1, count)[0]

    def gradients(self, count: int, device: torch.device) -> Tensor:
        self._gradients = self._claim(self.size, count)
        return self._gradients[self.rank]

    def part_of(self, count: int) -> range:
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def add_gradients(self, places: list[slice]) -> Tensor:
        total, *others = self._gradients
        for place in places:
            for other in others:
                total[place].add_(other[place])
        return total

    def clear_gradients(self, places: list[slice]) -> None:
        for place in places:
            self._gradients[:, place] = 0

    def add_parts(self, number: Tensor) -> Tensor:
        return torch.tensor(self.add_up(float(number))[0])

    def add_up(self, *numbers: float) -> list[float]:
        # Each half of the notes is written only after a meeting has shown that all have read it.
        self._half = NOTES // 2 - self._half
        notes = self._notes[:, self._half :][:, : len(numbers)]
        notes[self.rank] = torch.tensor(numbers)
        self.meet()
        return notes.sum(0).tolist()

    def follow_first(self, *buffers: Tensor) -> None:
        self.meet()

    def meet(self) -> None:
        """No wait is too long, as the run may have been paused. A worker that dies closes its link."""
        if self.rank:
            self._links[0].sendall(b".")
        for link in self._links:
            if not link.recv(1):
                raise ConnectionError("another worker has stopped")
        if self.rank == 0:
            for link in self._links:
                link.sendall(b".")

    def _claim(self, rows: int, columns: int) -> Tensor:
        stride = columns + -columns % LINE
        claimed, self._unclaimed = self._unclaimed[: rows * stride], self._unclaimed[rows * stride :]
        return claimed.view(rows, stride)[:, :columns]
