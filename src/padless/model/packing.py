"""Sequences laid end to end, so that no work is spent on padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from padless.model.layouts import PackedLayout

ROUND_TOKENS_TO = 16  # in training, since oneDNN compiles a kernel for each new size


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def positions_of(offsets: np.ndarray, total: int) -> np.ndarray:
    """Each token's place in its own sequence; 0 for the filler that makes up `total`."""
    positions = np.zeros(total, np.int64)
    positions[: offsets[-1]] = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
    return positions


@dataclass(frozen=True)
class Packed:
    """Sequence i is `ids[offsets[i]:offsets[i + 1]]`. Any ids after the last one are filler."""

    ids: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]]) -> "Packed":
        offsets = offsets_of(np.fromiter(map(len, sequences), np.int64, len(sequences)))
        return cls(np.fromiter(chain.from_iterable(sequences), np.int32, offsets[-1]), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def positions(self) -> np.ndarray:
        return positions_of(self.offsets, len(self.ids))

    @property
    def layout(self) -> PackedLayout:
        """For self attention."""
        return PackedLayout(self.offsets, self.offsets)

    def take(self, chosen: np.ndarray) -> "Packed":
        starts = self.offsets[chosen]
        lengths = self.offsets[chosen + 1] - starts
        offsets = offsets_of(lengths)
        return Packed(self.ids[np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)], offsets)

    def padded(self, padding_id: int) -> np.ndarray:
        """(sequences, longest)."""
        real = np.arange(self.lengths.max(initial=0)) < self.lengths[:, None]
        grid = np.full(real.shape, padding_id, self.ids.dtype)
        grid[real] = self.ids[: self.offsets[-1]]
        return grid

    def filled(self, multiple: int, filler_id: int) -> "Packed":
        """With filler up to a multiple of tokens."""
        filler = np.full(-len(self.ids) % multiple, filler_id, self.ids.dtype)
        return Packed(np.concatenate([self.ids, filler]), self.offsets)
