"""Line-aligned texts, from files or from lists."""

import os
import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from padless.core.errors import PadlessError
from padless.data.lines import File, name_of, read_blocks
from padless.data.texts import check_texts as check_texts

Texts = File | Iterable[str]


def tidy(text: str) -> str:
    """With no outer or no-break spaces, and with each accented letter spelled the one way."""
    return unicodedata.normalize("NFC", text.strip().replace("\xa0", " "))


def check_inputs(inputs: Iterable[Any]) -> list[Any]:
    """Each is a text, or a pair of texts."""
    if isinstance(inputs, str | os.PathLike):
        raise PadlessError(f"expected a list of texts, not the single {inputs!r:.60}")
    listed = [one if isinstance(one, str) or not isinstance(one, Iterable) else tuple(one) for one in inputs]
    for side in 0, 1:
        check_texts(
            (one[side] if isinstance(one, tuple) and len(one) == 2 else one for one in listed), "texts"
        )
    return listed


def name_or_role(texts: Texts, role: str) -> str:
    return name_of(texts) if isinstance(texts, str | os.PathLike) else role


def stream_aligned(given: dict[str, Texts], encoding: str | None = None) -> Iterator[tuple[str, ...]]:
    """Line n of each, tidied. The keys name those that are not files. Unequal lengths are an error."""
    columns = [_Column(name_or_role(texts, role), texts, encoding) for role, texts in given.items()]
    readers = [column.read() for column in columns]
    yield from zip(*readers, strict=False)
    for column, rest in zip(columns, readers, strict=True):
        deque(rest, 0)
        if not column.filled:
            raise PadlessError(f"{column.name} is empty. It should hold one text a line.")
    shortest = min(columns, key=lambda column: column.count)
    for column in columns:
        if column.filled > shortest.count:  # spare empty lines at the end shift nothing
            raise PadlessError(
                f"{column.name} has {column.count:,} lines but {shortest.name} has {shortest.count:,}. "
                "Line n of one must go with line n of the other."
            )


def read_aligned(given: dict[str, Texts], encoding: str | None = None) -> list[list[str]]:
    return [list(column) for column in zip(*stream_aligned(given, encoding), strict=True)]


@dataclass
class _Column:
    name: str
    texts: Texts
    encoding: str | None
    count: int = 0
    filled: int = 0  # the last line that holds anything

    def read(self) -> Iterator[str]:
        if isinstance(self.texts, str | os.PathLike):
            lines: Iterable[str] = chain.from_iterable(read_blocks(self.texts, self.encoding))
        else:
            lines = check_texts(self.texts, self.name)
        for text in map(tidy, lines):
            self.count += 1
            if text:
                self.filled = self.count
            yield text
