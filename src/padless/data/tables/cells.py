"""What a cell or a column of a table looks like: numbers, dates, labels or prose."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from statistics import fmean

from padless.data.tables.rows import NUMBER

LONGEST_VALUE, MOST_WORDS_IN_A_DATE = 45, 4
DOTTED_DATE = re.compile(r"\d\d?\.\d\d?\.\d\d(\d\d)?|\d{4}\.\d\d?\.\d\d?")
AMOUNT = re.compile(r"\W*\d[\d.,'’\s]*(e[-+]?\d+)?\W*[a-z]{0,4}\W*", re.IGNORECASE)  # with a sign or a unit
PART_OF_A_DATE = re.compile(r"\d[-/:]\d|\b\d{4}(?!\d)|(?<!\d)\d{4}\b|\b[a-z]{3}[- ]\d\d\b", re.IGNORECASE)
CODE = re.compile(r"(?!fy)[a-z_]+-?\d{4,}", re.IGNORECASE)  # S0042, where FY2042 is a year
SPELLED_DATE = re.compile(r"(\d\d?\.? \w+|\w+ \d\d?),? \d{4}")


class Kind(Enum):
    WORDS = auto()
    NUMBER = auto()
    DATE = auto()


def kind_of(cell: str) -> Kind:
    """By its look alone. Only the reader of series knows whether a date is a real one."""
    if len(cell) > LONGEST_VALUE:
        return Kind.WORDS
    if AMOUNT.fullmatch(cell):
        return Kind.DATE if DOTTED_DATE.fullmatch(cell) else Kind.NUMBER
    if not PART_OF_A_DATE.search(cell) or CODE.fullmatch(cell):
        return Kind.WORDS
    words = re.findall(r"[^\W\d]+", cell)
    is_date = len(words) <= MOST_WORDS_IN_A_DATE and sum(len(word) > 3 for word in words) <= 2
    return Kind.DATE if is_date else Kind.WORDS


def are_numbers(cells: Sequence[str]) -> bool:
    return any(cells) and all(NUMBER.fullmatch(cell) for cell in cells if cell)


def are_labels(cells: Sequence[str]) -> bool:
    return any(cells) and len(set(cells)) <= len(cells) / 2 and not are_prose(cells)


def are_prose(cells: Sequence[str]) -> bool:
    """Mostly different, and of several words."""
    return len(set(cells)) > len(cells) / 10 and fmean(map(count_words, cells)) >= 2.5


def count_words(cell: str) -> int:
    """Also in a script that writes no spaces."""
    spaced = 1 if SPELLED_DATE.fullmatch(cell) else len(cell.split())
    return max(spaced, 0 if cell.isascii() else len(cell.encode()) // 9)
