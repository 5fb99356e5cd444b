"""The special tokens that an encoder expects around a text, or around and between a pair."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Marks:
    before: list[int]
    between: list[int]
    after: list[int]
    second_type: int  # the token type of a pair's second text

    @classmethod
    def of(cls, backend: Any) -> "Marks":
        """By watching what a tokenizer adds to a pair."""
        found = backend.encode("a", "a")
        first, second = ([n for n, text in enumerate(found.sequence_ids) if text == side] for side in (0, 1))
        ids = found.ids
        return cls(
            ids[: first[0]], ids[first[-1] + 1 : second[0]], ids[second[-1] + 1 :], found.type_ids[second[0]]
        )

    @property
    def count(self) -> int:
        """Around a single text."""
        return len(self.before) + len(self.after)

    def around(self, first: list[int], second: list[int] | None, longest: int) -> tuple[list[int], int, bool]:
        """The marked ids, where the second text starts, and whether any were cut, from the longer first."""
        room = longest - self.count
        if second is None:
            return [*self.before, *first[:room], *self.after], longest, len(first) > room
        room -= len(self.between)
        half = room // 2 if len(first) <= len(second) else room - room // 2
        kept = min(len(first), max(half, room - len(second)))
        opening = [*self.before, *first[:kept], *self.between]
        return [*opening, *second[: room - kept], *self.after], len(opening), len(first) + len(second) > room
