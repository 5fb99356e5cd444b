"""Which row of a table is its header, judged by what the columns below it hold. For texts and series alike.

The rows are read from the top until one is plainly data. The header is the likeliest of those before it.
"""

import re
from collections.abc import Sequence, Set
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

from padless.data.tables.cells import Kind, are_labels, are_prose, count_words, kind_of
from padless.data.tables.rows import NUMBER, Row, plain_name

MOST_TITLE_ROWS = 100  # a weather station's export may describe itself at such length
MOST_LINES_IN_A_TITLE = 5  # that only an empty row tells from data
JUDGED_ROWS, JUDGED_COLUMNS = 40, 50
NAME_WORDS, NAME_LETTERS = 3, 40  # the most in a column's name, unless it is plainly not a value
PERIOD = re.compile(r"(19|20)\d\d(\d\d){0,2}")  # a year, a month or a day, written as a number


class Header(NamedTuple):
    place: int
    is_known: bool  # it has a name that was expected
    is_sure: bool  # neither it nor any row above it could be data


class Column(NamedTuple):
    """One cell of the row that is being judged, and the filled cells below it."""

    top: str
    below: list[str]
    kind: Kind  # of most of them


class Rank(NamedTuple):
    """What makes one row likelier than another to be the header, weightiest first."""

    is_wide: bool
    known_names: int
    different_names: int
    words: int  # cells that are not numbers or dates
    is_next_to_data: bool  # not set off by an empty row, or as a remark


def find_header(rows: Sequence[Row], known: Set[str]) -> Header | None:
    """`rows` are the first of a table, with any empty ones. `known` are the plain names that are expected."""
    filled = {n: [cell.strip() for cell in row.cells] for n, row in enumerate(rows) if not row.is_empty()}
    if not filled:
        return None
    first = next(iter(filled))
    if _are_pandas_numbers(list(filled.values())):
        return Header(first, is_known=False, is_sure=True)
    if _count_known(filled[first], known) >= min(2, max(map(len, filled.values()))):
        return Header(first, is_known=True, is_sure=True)
    return _above_the_data(filled, known) or _below_a_title(filled, known) or _name_over_prose(filled)


def _above_the_data(rows: dict[int, list[str]], known: Set[str]) -> Header | None:
    found: dict[Header, Rank] = {}
    follows_a_full_row = False
    for place, cells in list(rows.items())[:MOST_TITLE_ROWS]:
        if place - 1 not in rows:
            found = {header: rank._replace(is_next_to_data=False) for header, rank in found.items()}
        below = [row for n, row in rows.items() if n > place and row != cells]
        columns, names = _columns(cells, below), [cell for cell in cells if cell]
        is_remark = names[0].startswith("# ") or (len(columns) > 1 and names[0].endswith(":"))
        are_periods = _are_periods(cells) and not any(map(_are_periods, below[:1]))
        if not (is_remark or are_periods) and _is_data(columns):
            break
        known_names, tops = _count_known(names, known), [column.top for column in columns]
        is_wide = 1 + sum(map(bool, tops[1:])) > len(tops) / 2  # pandas gives its index no name
        if (known_names and place == min(rows)) or (
            is_wide and (known_names or are_periods or _stands_out(columns))
        ):
            is_sure = are_periods or _cannot_be_data(names, columns, known_names, follows_a_full_row)
            words = [top for top in tops if top and kind_of(top) is Kind.WORDS]
            rank = Rank(is_wide, known_names, len(set(tops) - {""}), len(words), not is_remark)
            found[Header(place, known_names > 0, is_sure)] = rank
        if all(tops) and not is_remark:
            if _may_be_data(columns):
                break
            follows_a_full_row = True
    return max(found, key=found.__getitem__, default=None)


def _cannot_be_data(
    names: list[str], columns: list[Column], known_names: int, follows_a_full_row: bool
) -> bool:
    """Neither this row nor any above it, so that passing over them needs no note."""
    kinds = {column.kind for column in columns}
    if any(map(NUMBER.fullmatch, names)):
        return False
    if Kind.DATE in kinds or sum(kind_of(name) is Kind.DATE for name in names) > len(names) / 2:
        return True
    return not follows_a_full_row and (known_names > 0 or Kind.WORDS not in kinds)


def _below_a_title(rows: dict[int, list[str]], known: Set[str]) -> Header | None:
    """Known names after a few lines and an empty row, whatever those lines look like."""
    for above, place in pairwise(list(rows)[: MOST_LINES_IN_A_TITLE + 1]):
        if place > above + 1:
            columns = _columns(rows[place], [row for n, row in rows.items() if n > place])
            is_header = _count_known(rows[place], known) and not _is_data(columns)
            return Header(place, is_known=True, is_sure=False) if is_header else None
    return None


def _name_over_prose(rows: dict[int, list[str]]) -> Header | None:
    """A first row of bare words, where no other text is as short. Titles in a wider table fill one cell."""
    tops = list(rows)[: MOST_LINES_IN_A_TITLE + 1]
    place = next((n for n in tops if sum(map(bool, rows[n])) > 1), tops[0])
    first, *below = (row for n, row in rows.items() if n >= place)
    if len(below) >= 3 and all(re.fullmatch(r"\w*", cell) and count_words(cell) <= 1 for cell in first):
        for top, cells, _ in _columns(first, below):
            if top and are_prose(cells) and min(map(count_words, cells)) > 1:
                return Header(place, is_known=False, is_sure=False)
    return None


def _columns(cells: list[str], below: list[list[str]]) -> list[Column]:
    """Those that hold anything at the foot of the rows, away from any titles."""
    with_several = [row for row in below if sum(map(bool, row[:JUDGED_COLUMNS])) > 1]
    foot = (with_several or below or [cells])[-JUDGED_ROWS:]
    columns = []
    for n in range(min(mode(map(len, reversed(foot))), JUDGED_COLUMNS)):
        if kinds := [kind_of(row[n]) for row in foot if n < len(row) and row[n]]:
            kind = max(Kind, key=kinds.count) if below else Kind.WORDS
            filled = [row[n] for row in below if n < len(row) and row[n]]
            columns.append(Column(cells[n] if n < len(cells) else "", filled, kind))
    return columns or [Column(cells[0], [], Kind.WORDS)]


def _is_data(columns: list[Column]) -> bool:
    """A date over dates, a number over numbers, or a label that comes again."""
    if len(columns) > 1 and any(map(_is_a_label_again, columns)):
        return True
    # A name may be a number, as a shop's is, but not over the column that tells the time.
    if dates := [column for column in columns if column.kind is Kind.DATE]:
        return any(
            kind_of(top) in map(kind_of, below) and kind_of(top) is not Kind.WORDS for top, below, _ in dates
        )
    if columns[0].kind is Kind.NUMBER and columns[0].top:
        return kind_of(columns[0].top) is Kind.NUMBER
    return any(kind is Kind.NUMBER and kind_of(top) is Kind.NUMBER for top, _, kind in columns)


def _is_a_label_again(column: Column) -> bool:
    top, below, kind = column
    return kind is Kind.WORDS and top in below and len(set(below)) < len(below) and not are_prose(below)


def _may_be_data(columns: list[Column]) -> bool:
    """For a full row: a sentence over sentences, or words where nothing tells words from data."""
    if any(count_words(top) > NAME_WORDS and are_prose(below) for top, below, _ in columns):
        return True
    if any(kind is not Kind.WORDS or are_labels(below) for _, below, kind in columns):
        return len(columns) == 1 and columns[0].kind is Kind.WORDS
    return len(columns) == 1 or all(kind_of(column.top) is Kind.WORDS for column in columns)


def _stands_out(columns: list[Column]) -> bool:
    """Names over numbers or dates, or over labels that they are not among."""
    named = [column for column in columns if column.top]
    over_values = any(column.kind is not Kind.WORDS for column in named)
    if over_values and not any(are_prose(below) for _, below, kind in columns if kind is Kind.WORDS):
        return True
    over = [column for column in named if column.kind is not Kind.WORDS or are_labels(column.below)]
    if not over or len(columns) == 1 or any(NUMBER.fullmatch(column.top) for column in named):
        return False
    is_brief = all(count_words(top) <= NAME_WORDS and len(top) <= NAME_LETTERS for top, _, _ in named)
    # A form's questions are long, and so unlike its answers.
    return is_brief or any(
        count_words(top) > NAME_WORDS + max(map(count_words, below)) for top, below, _ in over
    )


def _count_known(cells: list[str], known: Set[str]) -> int:
    """None count beside a number or a long text."""
    if len(cells) == 1 and " " not in cells[0] and plain_name(cells[0]) not in known:
        cells = re.split("[,;]", cells[0])  # quotes round a whole row make one cell of its names
    others = [cell for cell in cells if plain_name(cell) not in known]
    is_data = any(map(NUMBER.fullmatch, cells)) or any(len(cell) > NAME_LETTERS for cell in others)
    return 0 if is_data else len(cells) - len(others)


def _are_pandas_numbers(rows: list[list[str]]) -> bool:
    """The names 0, 1, 2, ... that pandas gives to columns that have none."""
    numbers = [str(number) for number in range(len(rows[0]))]
    counts_on = rows[0] == ["0", "1"] and len(rows) > 1 and rows[1][0] == "1"
    return len(numbers) > 1 and rows[0] in (numbers, ["", *numbers[:-1]]) and not counts_on


def _are_periods(cells: list[str]) -> bool:
    """Years or months across the top."""
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    in_order = sorted(set(numbers)) in (numbers, numbers[::-1])
    return len(numbers) > 1 and in_order and all(map(PERIOD.fullmatch, numbers))
