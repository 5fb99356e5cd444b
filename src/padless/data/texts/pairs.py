"""Texts that go together line by line, as sources do with their translations."""

import unicodedata
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from padless.data.texts.columns import read_text_table
from padless.data.texts.inputs import Inputs, Source, peek_for_table
from padless.data.texts.text_columns import has_columns
from padless.errors import PadlessError

GIVE_BOTH_SIDES = "give a source and a target file, or one table with --source and --target columns"


class Parallel(NamedTuple):
    name: str
    columns: list[str]  # the source's and then the targets', if it is a table
    rows: Iterator[tuple[int, tuple[str, ...]]]  # a line's number, and its source and targets, tidied


def tidy(text: str) -> str:
    """With no outer or no-break spaces, and with each accented letter spelled the one way."""
    return unicodedata.normalize("NFC", text.strip().replace("\xa0", " "))


def sides_of(valid: Source) -> Sequence[Source]:
    """What `valid=` holds: texts and their answers, or else one table."""
    if not isinstance(valid, tuple | list) or len(valid) != 2:
        return [valid]
    if isinstance(valid, list) and all(isinstance(side, tuple) and len(side) == 2 for side in valid):
        raise PadlessError(
            "valid could be two pairs, or two texts and their two answers. Write valid=([...], [...]), "
            "with the texts first."
        )
    is_record = isinstance(valid[0], Mapping) and any(isinstance(cell, str) for cell in valid[0].values())
    return [valid] if is_record else valid


def stream_parallel(
    sides: dict[str, Source],
    source: Sequence[str] = (),
    targets: Sequence[str] = (),
    *,
    usual: Sequence[str] = (),
    encoding: str | None = None,
) -> Parallel:
    """From sources and targets apart, or from one table or list of pairs. The keys name what is not a file.

    `source` and `targets` name columns. Otherwise `usual`, a source's and a target's, are looked for.
    """
    if len(source) > 1:
        raise PadlessError(f"name one column of sources, not {len(source)}")
    (role, given), *others = sides.items()
    given, is_table = peek_for_table(given, role)
    if others:
        opened = [Inputs(given, source, encoding, usual=usual[:1], role=role)]
        for role, texts in others:
            texts, _ = peek_for_table(texts, role)
            opened.append(Inputs(texts, targets, encoding, usual=usual[1:], role=role))
        return Parallel(" and ".join(side.name for side in opened), [], enumerate(_aligned(opened), 1))
    if not is_table:
        return Parallel(role, [], enumerate(_pairs(Inputs(given, source, role=role)), 1))
    names = [*(source or usual[:1]), *(targets or usual[1:])]
    if len(names) < 2 or not (source or usual):
        raise PadlessError(GIVE_BOTH_SIDES)
    table = read_text_table(given, names, encoding)
    if not all(name in (*source, *targets) or has_columns(table, [name]) for name in names):
        raise PadlessError(f"{GIVE_BOTH_SIDES}. {table.listing()}")
    places = list(map(table.find, names))
    rows = (
        (row.line, tuple(tidy(row.cells[place]) for place in places))
        for row in table.rows()
        if any(map(str.strip, row.cells))
    )
    return Parallel(table.name, [table.columns[place] for place in places], rows)


def _pairs(inputs: Inputs) -> Iterator[tuple[str, ...]]:
    for pair in inputs:
        if isinstance(pair, str):
            raise PadlessError(GIVE_BOTH_SIDES)
        yield tuple(map(tidy, pair))


def _aligned(sides: list[Inputs]) -> Iterator[tuple[str, ...]]:
    """Line n of each. Unequal lengths are an error."""
    columns = [_Column(side.name, side.strings("each side")) for side in sides]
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


@dataclass
class _Column:
    name: str
    texts: Iterator[str]
    count: int = 0
    filled: int = 0  # the last line that holds anything

    def read(self) -> Iterator[str]:
        for text in map(tidy, self.texts):
            self.count += 1
            if text:
                self.filled = self.count
            yield text
