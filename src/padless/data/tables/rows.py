"""A table, whatever it was read from: named columns, and rows of strings."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from typing import NamedTuple, TypeVar

from padless.data.files.arrival import in_lists
from padless.errors import PadlessError

Item = TypeVar("Item")

SAMPLE_LINES = 1000  # that decide the layout
BLOCK_ROWS = 4096
NUMBER = re.compile(r"\s*[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s*")
# Also as a spreadsheet shows one: -$1,234.50 or 5%.
SHOWN_NUMBER = re.compile(r"\s*[-+]?[$€£¥]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?[%$€£¥]?\s*")


class Row(NamedTuple):
    line: int
    cells: list[str]
    record: dict[str, object] | None = None  # as JSON had it

    def is_empty(self) -> bool:
        return not any(map(str.strip, self.cells))


def make_rows(
    lines: Iterable[int],
    cells: Iterable[list[str]],
    records: Iterable[dict[str, object] | None] = repeat(None),
) -> list[Row]:
    """Twice as fast as calling `Row`, which runs Python code each time."""
    return list(map(tuple.__new__, repeat(Row), zip(lines, cells, records, strict=False)))


@dataclass
class Table:
    name: str
    columns: list[str]  # "1", "2", ... if there is no header
    sample: list[Row]  # the first rows
    later: Iterator[list[Row]]  # the rest, in blocks as they are read
    has_header: bool = True
    separator: str = ","
    is_live: bool = False  # its rows may be slow to come, and none is to wait for the next

    @classmethod
    def of(
        cls,
        name: str,
        columns: list[str],
        blocks: Iterator[list[Row]],
        *,
        has_header: bool = True,
        separator: str = ",",
        is_live: bool = False,
    ) -> "Table":
        first = first_items(blocks, is_live)
        if not first:
            raise PadlessError(f"{name} has a header but no rows." if columns else f"{name} is empty.")
        later = chain([first[SAMPLE_LINES:]], blocks)
        return cls(name, columns, first[:SAMPLE_LINES], later, has_header, separator, is_live)

    def rows(self) -> Iterator[Row]:
        """Once only: the rest are read as they are asked for."""
        return chain(self.sample, chain.from_iterable(self.later))

    def blocks(self) -> Iterator[list[Row]]:
        """The same rows, in lists of as many as have arrived."""
        if self.is_live:
            return filter(None, chain([self.sample], self.later))
        return in_lists(self.rows(), BLOCK_ROWS)

    def find(self, column: str) -> int:
        """By its name, in any letter case; or by its number, from 1."""
        for spelling in str, plain_name:
            places = [n for n, name in enumerate(self.columns) if spelling(name) == spelling(column)]
            if len(places) == 1:
                return places[0]
        if column.isdecimal() and 0 < int(column) <= len(self.columns):
            return int(column) - 1
        raise PadlessError(f"{self.name} has no single column called {column!r}. {self.listing()}")

    def listing(self) -> str:
        ending = "." if self.has_header else " (it has no header)."
        return f"Its columns are: {', '.join(self.columns)}{ending}"


def first_items(blocks: Iterator[list[Item]], is_live: bool) -> list[Item]:
    """Whole blocks until there is a sample; or, if the rest may be slow to come, until there is anything."""
    items: list[Item] = []
    for block in blocks:
        items += block
        if len(items) >= (1 if is_live else SAMPLE_LINES):
            break
    return items


def plain_name(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def as_cell(value: object) -> str:
    """A value from JSON or from a data frame. One that is missing is an empty cell."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list | tuple | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if hasattr(type(value), "columns"):
        raise PadlessError(
            f"a cell or a text cannot be a whole {type(value).__name__}. Give one table at a time."
        )
    if getattr(value, "ndim", 0) or hasattr(value, "detach"):  # a tensor prints as "tensor(1)"
        return as_cell(value.tolist())  # type: ignore[attr-defined]
    return "" if (text := str(value)) in ("None", "nan", "NaN", "NaT", "<NA>") else text
