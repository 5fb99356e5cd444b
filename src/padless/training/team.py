"""The workers of one run, as each of them sees the others."""

from dataclasses import dataclass

import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    def add_up(self, x: Tensor) -> None:
        """Replace x with the sum of every worker's x."""
        if self.size > 1:
            dist.all_reduce(x)

    def share(self, rows: Tensor) -> None:
        """Each worker has filled `rows[rank]`; fill in the others'."""
        if self.size > 1:
            dist.all_gather_into_tensor(rows.view(-1), rows[self.rank].clone())
