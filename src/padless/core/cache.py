"""The key/value cache: which stored tokens each row of a decoding step attends to.

A token's key and value are written once, to a cell, and never move. A row is a list of cells, so beams
share their past and their source, and reordering beams copies indices only.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from padless.core.ops import Tensor


class Cells:
    """In place of a mask: row r attends to the cells `table[r, :lengths[r]]`."""

    def __init__(self) -> None:
        self.table = np.zeros((0, 0), np.int32)
        self.lengths = np.zeros(0, np.int64)
        self.fresh = np.zeros(0, np.int32)  # the cells handed out last, where new keys and values go
        self.capacity = 0
        self.stores: dict[Any, Any] = {}  # each `attend` keeps its (2, capacity, width) array here
        self._free = self.fresh

    def add_rows(self, lengths: np.ndarray) -> None:
        """Append rows, each with this many fresh cells."""
        self._allocate(int(lengths.sum()))
        self._widen(int(lengths.max(initial=0)))
        rows = np.zeros((len(lengths), self.table.shape[1]), np.int32)
        rows[np.arange(rows.shape[1]) < lengths[:, None]] = self.fresh
        self.table = np.concatenate([self.table, rows])
        self.lengths = np.concatenate([self.lengths, lengths])

    def extend(self) -> None:
        """Give every row one fresh cell."""
        self._allocate(len(self.lengths))
        self._widen(int(self.lengths.max(initial=0)) + 1)
        self.table[np.arange(len(self.lengths)), self.lengths] = self.fresh
        self.lengths = self.lengths + 1

    def select(self, rows: np.ndarray) -> None:
        self.table, self.lengths = self.table.take(rows, 0), self.lengths.take(rows)

    @property
    def in_use(self) -> np.ndarray:
        """Which entries of the table name a cell."""
        return np.arange(self.table.shape[1]) < self.lengths[:, None]

    def _widen(self, length: int) -> None:
        rows, width = self.table.shape
        if length > width:
            self.table = np.concatenate([self.table, np.zeros((rows, max(length, 32)), np.int32)], 1)

    def _allocate(self, count: int) -> None:
        if count > len(self._free):
            # Take back what no row names, and leave enough room that this is rare.
            named = self.table[self.in_use]
            taken = np.zeros(self.capacity, bool)
            taken[named] = True
            needed = int(taken.sum()) + count
            if self.capacity < 1.25 * needed:
                self.capacity = max(2 * needed, 256)
            unused = np.ones(self.capacity, bool)
            unused[named] = False
            self._free = np.flatnonzero(unused).astype(np.int32)
        self.fresh, self._free = self._free[:count], self._free[count:]


@dataclass
class Cache:
    """One request's decoding state. It belongs to the caller, so a model can serve many at once."""

    target: Cells = field(default_factory=Cells)
    memory: Cells | None = field(default_factory=Cells)

    def join(self, decoder: Any, memory: Tensor, lengths: np.ndarray) -> None:
        """Start a row for each sequence of a packed encoder output (tokens, width)."""
        self.target.add_rows(np.zeros_like(lengths))
        if self.memory is not None:
            self.memory.add_rows(lengths)
            for layer in decoder.layers:
                cross = layer.cross_attention
                cross.attend.remember(self.memory, cross.key(memory), cross.value(memory))

    def select(self, rows: Any) -> None:
        """Go on with these rows, in this order. A row may be left out or repeated."""
        rows = np.asarray(rows, np.int64)
        self.target.select(rows)
        if self.memory is not None:
            self.memory.select(rows)
