"""How the tokens of a batch are laid out. Only attention and pooling need to know.

Every other part works on each token's vector alone, so one wiring serves all layouts.
"""

from dataclasses import dataclass, field
from typing import Generic, TypeAlias

import numpy as np

from padless.errors import PadlessError
from padless.model.ops import T


class Layout:
    """A back end may add a layout of its own. It refuses those that it does not know."""

    holds_keys = False  # if so, the keys and values were worked out earlier, and attention brings none

    def refused_by(self, back_end: str) -> PadlessError:
        return PadlessError(f"{back_end} cannot attend in a {type(self).__name__}")


@dataclass
class PaddedLayout(Layout, Generic[T]):
    """Tensors are (batch, length, width), and a boolean mask may hide some keys."""

    mask: T | None
    weights: list[T] | None = None  # give a list, and each attention adds its weights to it


@dataclass
class PackedLayout(Layout):
    """Tensors are (tokens, width), with the sequences end to end. Sequence i attends to sequence i's keys."""

    query_offsets: np.ndarray
    key_offsets: np.ndarray
    cache: "CachedLayout | None" = None  # if given, the keys and values are also written to its fresh cells
    weights: list[np.ndarray] | None = None  # as above, for a batch of one sequence
    placed: Layout | None = field(default=None, repr=False)  # a back end's copy on its device


class CachedLayout(Layout):
    """Tensors are (rows, width), one new token for each row, which attends to what a cache holds.

    Each token's key and value are written once, to a numbered cell, and never move. Row r attends to the
    cells `table[r, :lengths[r]]`. So beams share their past, and reordering them copies only numbers.
    """

    def __init__(self, *, holds_keys: bool = False) -> None:
        self.holds_keys = holds_keys
        self.table = np.zeros((0, 0), np.int32)
        self.lengths = np.zeros(0, np.int64)
        self.fresh = np.zeros(0, np.int32)  # the cells handed out last, where new keys and values go
        self.capacity = 0
        self.stores: dict[object, object] = {}  # each attention keeps its keys and values here
        self.placed: Layout | None = None  # a back end's copy on its device, until the rows change
        self._free = self.fresh
        self._room = 0  # every row can be extended at least this often before the table must be widened

    def add_rows(self, lengths: np.ndarray) -> None:
        """Append rows, each with this many fresh cells."""
        self._allocate(int(lengths.sum()))
        self._widen(int(lengths.max(initial=0)))
        rows = np.zeros((len(lengths), self.table.shape[1]), np.int32)
        rows[np.arange(rows.shape[1]) < lengths[:, None]] = self.fresh
        self.table = np.concatenate([self.table, rows])
        self.lengths, self._room = np.concatenate([self.lengths, lengths]), 0

    def extend(self) -> None:
        """Give every row one fresh cell."""
        self._allocate(len(self.lengths))
        if not self._room:
            longest = int(self.lengths.max(initial=0))
            self._widen(longest + 1)
            self._room = self.table.shape[1] - longest
        self._room -= 1
        self.table[np.arange(len(self.lengths)), self.lengths] = self.fresh
        self.lengths = self.lengths + 1

    def select(self, rows: np.ndarray) -> None:
        self.table, self.lengths, self.placed = self.table.take(rows, 0), self.lengths.take(rows), None

    def _widen(self, length: int) -> None:
        rows, width = self.table.shape
        if length > width:
            self.table = np.concatenate([self.table, np.zeros((rows, max(length, 32)), np.int32)], 1)

    def _allocate(self, count: int) -> None:
        if count > len(self._free):
            self._reclaim(count)
        self.fresh, self._free, self.placed = self._free[:count], self._free[count:], None

    def _reclaim(self, count: int) -> None:
        """Take back the cells that no row names, and leave enough room that this is rare."""
        if not self.capacity:
            self.capacity = max(2 * count, 256)
            self._free = np.arange(self.capacity, dtype=np.int32)
            return
        named = self.table[np.arange(self.table.shape[1]) < self.lengths[:, None]]
        taken = np.zeros(self.capacity, bool)
        taken[named] = True
        needed = int(taken.sum()) + count
        if self.capacity < 1.25 * needed:
            self.capacity = 2 * needed
        unused = np.ones(self.capacity, bool)
        unused[named] = False
        self._free = np.flatnonzero(unused).astype(np.int32)


# What a layer takes. Users give a mask or None, which stand for a padded batch; the tasks give a layout.
MaskOrLayout: TypeAlias = T | Layout | None


def as_layout(mask: MaskOrLayout[T]) -> Layout:
    return mask if isinstance(mask, Layout) else PaddedLayout(mask)
