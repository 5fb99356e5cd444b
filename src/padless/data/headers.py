"""Which row of a table of texts is its header, judged by what the columns below it hold."""

import re
from collections.abc import Sequence, Set
from statistics import fmean
from typing import NamedTuple

from padless.core.errors import notify
from padless.data.rows import NUMBER, Row, plain_name

MOST_TITLE_ROWS = 20
NAME_WORDS, NAME_LETTERS = 3, 40  # the most in a column's name, unless it is plainly not a value
SPELLED_DATE = re.compile(r"(\d\d?\.? \w+|\w+ \d\d?),? \d{4}")


class Rank(NamedTuple):
    """What makes one row likelier than another to be the header, weightiest first."""

    is_full: bool
    known_names: int
    names: int
    is_no_title: bool


def find_header(name: str, rows: list[Row], known: Set[str]) -> int | None:
    """`known` are the plain names that columns are expected to have."""
    numbers = [str(number) for number in range(len(rows[0].cells))]
    if len(numbers) > 1 and rows[0].cells in (numbers, ["", *numbers[:-1]]):
        return 0  # pandas's names for columns that have none
    ranked = {}
    for place, (line, cells, _) in enumerate(rows[:MOST_TITLE_ROWS]):
        below = [row.cells for row in rows[place + 1 :] if row.cells != cells]
        filled = [
            (cell.strip(), [row[n].strip() for row in below if row[n].strip()])
            for n, cell in enumerate(cells)
            if cell.strip()
        ]
        is_full = len(filled) >= min(2, len(cells))
        if is_full and any(_belongs(cell, column) for cell, column in filled):
            break  # the data has begun
        known_names = _count_known([cell for cell, _ in filled], known)
        if known_names or (is_full and _stands_out(filled)):
            # A title tends to have a date or a colon in it, or an empty line after it.
            is_set_off = bool(below) and rows[place + 1].line > line + 1
            is_title = is_set_off or bool(re.search(r"[\d:#]", "".join(cells)))
            ranked[place] = Rank(is_full, known_names, len(filled), not is_title)
    best = max(ranked, key=ranked.__getitem__, default=0 if _is_name_over_prose(rows) else None)
    if best is not None and not (ranked and ranked[best].known_names):
        notify(f"{name}: took line {rows[best].line} for the header: {', '.join(rows[best].cells):.60}")
    return best


def are_numbers(cells: Sequence[str]) -> bool:
    return any(cells) and all(NUMBER.fullmatch(cell) for cell in cells if cell)


def are_labels(cells: Sequence[str]) -> bool:
    return any(cells) and len(set(cells)) <= len(cells) / 2 and not are_prose(cells)


def are_prose(cells: Sequence[str]) -> bool:
    """Mostly different, and of several words."""
    return bool(cells) and fmean(map(_words, cells)) >= 2.5 and len(set(cells)) > len(cells) / 10


def _words(cell: str) -> int:
    """Also in a script that writes no spaces."""
    spaced = 1 if SPELLED_DATE.fullmatch(cell) else len(cell.split())
    return max(spaced, 0 if cell.isascii() else len(cell.encode()) // 9)


def _count_known(cells: list[str], known: Set[str]) -> int:
    """None count beside a number or a long text."""
    if len(cells) == 1 and " " not in cells[0]:
        cells = re.split("[,;]", cells[0])  # quotes round a whole row make one cell of its names
    others = [cell for cell in cells if plain_name(cell) not in known]
    is_data = any(map(NUMBER.fullmatch, cells)) or any(len(cell) > NAME_LETTERS for cell in others)
    return 0 if is_data else len(cells) - len(others)


def _belongs(cell: str, column: list[str]) -> bool:
    """A number over numbers, or a label that comes again."""
    return are_numbers([cell, *column]) or (cell in column and len(set(column)) < len(column))


def _stands_out(filled: list[tuple[str, list[str]]]) -> bool:
    """Names over numbers, or over labels that they are not among."""
    over = [(cell, column) for cell, column in filled if are_numbers(column) or are_labels(column)]
    if not over or any(NUMBER.fullmatch(cell) for cell, _ in filled):
        return False
    is_brief = all(_words(cell) <= NAME_WORDS and len(cell) <= NAME_LETTERS for cell, _ in filled)
    # A form's questions are long, and so unlike its answers.
    return is_brief or any(_words(cell) > NAME_WORDS + max(map(_words, column)) for cell, column in over)


def _is_name_over_prose(rows: list[Row]) -> bool:
    """A first row of bare words, where no other text is as short."""
    first, *below = (row.cells for row in rows)
    are_words = all(re.fullmatch(r"\w*", cell) and _words(cell) <= 1 for cell in first)
    if len(below) < 3 or not are_words or not first[-1]:
        return False
    columns = zip(first, *below, strict=True)
    return any(cell and are_prose(column) and min(map(_words, column)) > 1 for cell, *column in columns)
