"""The workers of one run, as each of them sees the others."""

import mmap
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Team:
    """Workers meet through `torch.distributed`, and pass tensors through memory that they all map.

    On one machine that takes a quarter of the time of gloo's sockets.
    """

    rank: int = 0
    size: int = 1
    table: Tensor | None = None  # bytes: a row for each worker to write, and one for sums

    @staticmethod
    def table_bytes(size: int, weights: int) -> int:
        return (size + 1) * 64 * (weights // 16 + 2)

    @classmethod
    def join(cls, rank: int, size: int, meeting: str, table_file: int) -> "Team":
        if size == 1:
            return cls()
        dist.init_process_group("gloo", meeting, rank=rank, world_size=size)
        return cls(
            rank, size, torch.frombuffer(mmap.mmap(table_file, 0), dtype=torch.uint8).view(size + 1, -1)
        )

    def add_up(self, x: Tensor) -> None:
        """Replace the vector x with the sum of every worker's x."""
        if self.table is None:
            return
        rows = self._lay_out(self.table, x)
        *parts, total = rows.tensor_split(self.size, 1)[self.rank]
        torch.add(parts[0], parts[1], out=total)
        for part in parts[2:]:
            total += part
        dist.barrier()
        x.copy_(rows[-1])

    def share(self, rows: Tensor) -> None:
        """Each worker has filled `rows[rank]`; fill in the others'."""
        if self.table is not None:
            rows.copy_(self._lay_out(self.table, rows[self.rank])[:-1])
            dist.barrier()

    def _lay_out(self, table: Tensor, x: Tensor) -> Tensor:
        rows = table.view(x.dtype)[:, : len(x)]
        rows[self.rank] = x
        dist.barrier()
        return rows
