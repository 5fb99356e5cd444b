"""The workers of one run, as each of them sees the others."""

import mmap
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

LINE = 16  # float32s in a cache line
NOTES = LINE


@dataclass
class Team:
    """Workers meet through `torch.distributed`, and hold weights and gradients in memory that they all map.

    On one machine that is several times as fast as sending them through sockets.
    """

    rank: int = 0
    size: int = 1
    unclaimed: Tensor | None = None  # of that memory

    def __post_init__(self) -> None:
        self._notes, self._half = self.shared(self.size, NOTES), 0

    @staticmethod
    def bytes_needed(size: int, weights: int) -> int:
        """For each worker's gradients and notes, and three sets of weights."""
        return 4 * (size + 3) * (weights + LINE + NOTES)

    @classmethod
    def join(cls, rank: int, size: int, meeting: str, memory_file: int) -> "Team":
        if size == 1:
            return cls()
        dist.init_process_group("gloo", meeting, rank=rank, world_size=size)
        return cls(rank, size, torch.frombuffer(mmap.mmap(memory_file, 0), dtype=torch.float32))

    def shared(self, rows: int, columns: int, device: torch.device | None = None) -> Tensor:
        """Zeros that every worker sees, given that all ask for the same things in the same order."""
        if self.unclaimed is None:
            return torch.zeros(rows, columns, device=device)
        stride = columns + -columns % LINE
        claimed, self.unclaimed = self.unclaimed[: rows * stride], self.unclaimed[rows * stride :]
        return claimed.view(rows, stride)[:, :columns]

    def part_of(self, count: int) -> range:
        """This worker's part of `count` things."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def meet(self) -> None:
        if self.size > 1:
            dist.barrier()

    def add_up(self, *numbers: float) -> list[float]:
        """The sums of every worker's numbers. The workers meet."""
        # Each half of the notes is written only after a meeting has shown that all have read it.
        self._half = NOTES // 2 - self._half
        notes = self._notes[:, self._half :][:, : len(numbers)]
        notes[self.rank] = torch.tensor(numbers)
        self.meet()
        return notes.sum(0).tolist()
