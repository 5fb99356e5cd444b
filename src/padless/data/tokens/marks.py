"""The special tokens that an encoder expects around a text, or around and between a pair."""

from dataclasses import dataclass
from typing import NamedTuple

import tokenizers


class Marked(NamedTuple):
    ids: list[int]
    second_starts: int  # where a pair's second text does
    was_cut: bool


@dataclass(frozen=True)
class Marks:
    before: list[int]
    between: list[int]
    after: list[int]
    second_type: int  # the token type of a pair's second text
    keeps_end: bool = False  # a text that is too long loses its start

    @classmethod
    def of(cls, backend: tokenizers.Tokenizer) -> "Marks":
        """By watching what a tokenizer adds to a pair. Cutting is taken over from it."""
        keeps_end = (backend.truncation or {}).get("direction") == "left"
        backend.no_truncation()
        found = backend.encode("a", "a")
        first, second = ([n for n, text in enumerate(found.sequence_ids) if text == side] for side in (0, 1))
        ids = found.ids
        return cls(
            before=ids[: first[0]],
            between=ids[first[-1] + 1 : second[0]],
            after=ids[second[-1] + 1 :],
            second_type=found.type_ids[second[0]],
            keeps_end=keeps_end,
        )

    @property
    def count(self) -> int:
        """Around a single text."""
        return len(self.before) + len(self.after)

    def around(self, first: list[int], second: list[int] | None, longest: int) -> Marked:
        """A pair that is too long loses tokens from its longer text first."""
        room = longest - self.count
        if second is None:
            return Marked([*self.before, *self._cut(first, room), *self.after], longest, len(first) > room)
        room -= len(self.between)
        half = room // 2 if len(first) <= len(second) else room - room // 2
        kept = min(len(first), max(half, room - len(second)))
        opening = [*self.before, *self._cut(first, kept), *self.between]
        ids = [*opening, *self._cut(second, room - kept), *self.after]
        return Marked(ids, len(opening), len(first) + len(second) > room)

    def _cut(self, ids: list[int], length: int) -> list[int]:
        return ids[max(len(ids) - length, 0) :] if self.keeps_end else ids[:length]
