"""Which columns of a table hold the texts, and which their labels."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from padless.core.errors import PadlessError
from padless.data.tables import Table, plain_name, read_table

# Likeliest first.
TEXT_NAMES = [
    "text",
    "sentence",
    "review",
    "message",
    "content",
    "comment",
    "tweet",
    "body",
    "utterance",
    "query",
]
LABEL_NAMES = ["label", "labels", "class", "category", "intent", "sentiment", "topic", "target", "score", "y"]
PAIR_NAMES = [
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
]
NUMBER = re.compile(r"\s*[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s*")

Columns = str | Sequence[str] | None


def as_list(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or [])


def read_text_table(source: Any, named: Sequence[str], encoding: str | None) -> Table:
    """`named` are columns that the caller expects, which help to spot the header."""
    known = {plain_name(name) for name in [*named, *TEXT_NAMES, *LABEL_NAMES, *sum(PAIR_NAMES, ())]}

    def is_header(row: list[str], below: list[list[str]]) -> bool:
        columns = list(zip(*below, strict=True)) or [()] * len(row)
        if any(len(cell) > 40 or NUMBER.fullmatch(cell) for cell in row):
            return False
        if any(
            cell in column and len(set(column)) < len(column)
            for cell, column in zip(row, columns, strict=True)
        ):
            return False  # a label that comes again
        if any(plain_name(cell) in known for cell in row):
            return True
        # Or a name that stands over numbers, or over labels that it is not among.
        return any(_are_numbers(column) or _are_labels(column) for column in columns) and all(
            len(cell.split()) <= 3 for cell in row
        )

    return read_table(source, is_header, encoding)


def find_texts(table: Table, text: Columns, *, but: int | None = None) -> list[int]:
    """One column, or two for pairs."""
    if named := as_list(text):
        if len(named) > 2:
            raise PadlessError(f"name one text column, or two for pairs, not {len(named)}")
        return [table.find(name) for name in named]
    names = {plain_name(name): place for place, name in enumerate(table.columns) if place != but}
    for first, second in PAIR_NAMES:
        if first in names and second in names:
            return [names[first], names[second]]
    if len(found := [names[name] for name in TEXT_NAMES if name in names]) == 1 or "text" in names:
        return found[:1]
    others = [place for place in range(len(table.columns)) if place != but]
    wordy = [
        place for place in others if not _are_numbers(cells := _cells(table, place)) and _are_prose(cells)
    ]
    if len(others) == 1 or len(wordy) == 1 or (len(wordy) == 2 and not table.has_header):
        return wordy or others
    raise PadlessError(f"which column of {table.name} holds the text? Name it with --text. {table.listing()}")


def find_texts_and_label(table: Table, text: Columns, label: str | None) -> tuple[list[int], int]:
    taken = [table.find(name) for name in as_list(text)]
    names = {plain_name(name): place for place, name in enumerate(table.columns) if place not in taken}
    if label is not None:
        found = [table.find(label)]
    elif "label" in names:
        found = [names["label"]]
    elif not (found := [names[name] for name in LABEL_NAMES if name in names]):
        found = [place for place in names.values() if _are_labels(_cells(table, place))]
        if len(found) != 1:
            taken = find_texts(table, text)
            found = [place for place in found or names.values() if place not in taken]
    if len(found) != 1:
        raise PadlessError(
            f"which column of {table.name} holds the label? Name it with --label. {table.listing()}"
        )
    texts = find_texts(table, text, but=found[0])
    if found[0] in texts:
        raise PadlessError(f"{table.columns[found[0]]!r} cannot be both the text and the label")
    return texts, found[0]


def _cells(table: Table, place: int) -> list[str]:
    return [row.cells[place] for row in table.sample if row.cells[place].strip()]


def _are_numbers(cells: Sequence[str]) -> bool:
    return any(cells) and all(NUMBER.fullmatch(cell) for cell in cells if cell)


def _are_labels(cells: Sequence[str]) -> bool:
    return any(cells) and len(set(cells)) <= len(cells) / 2 and not _are_prose(cells)


def _are_prose(cells: Sequence[str]) -> bool:
    """Mostly different, and of several words or in a script that writes no spaces."""
    words = [max(len(cell.split()), 0 if cell.isascii() else len(cell.encode()) // 9) for cell in cells]
    return bool(cells) and fmean(words) >= 2.5 and len(set(cells)) > len(cells) / 10
