"""CSV and its kin: which separator a file has, or whether it is a single column."""

import re
from collections import Counter
from collections.abc import Iterator, Set
from itertools import chain
from statistics import fmean
from typing import NamedTuple

from padless.data.tables.cells import Kind, are_labels, are_prose, kind_of
from padless.data.tables.csv_rows import NO_SEPARATOR, ONE_COLUMN, Layout, split_lines_into, split_rows
from padless.data.tables.grid import table_from_grid
from padless.data.tables.headers import Header, find_header
from padless.data.tables.rows import SAMPLE_LINES, Row, Table, plain_name
from padless.errors import PadlessError

SEPARATORS = "\t;|,"  # the least likely to be a part of a cell comes first
EXCEL_HINT = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
FOOT = 30  # the last rows of a sample, which are furthest from any titles
PLAIN_LINES = Layout(NO_SEPARATOR, 1, has_quoting=False)


class Reading(NamedTuple):
    """One way to read the first lines."""

    layout: Layout
    rows: list[Row]
    header: Header | None = None


def read_delimited(
    name: str, blocks: Iterator[list[str]], known: Set[str], is_named: bool, is_live: bool
) -> Table:
    """`is_named` says that its name promises a table, and `is_live` that its lines may be slow to come."""
    lines: list[str] = []
    for block in blocks:
        lines += block
        if len(lines) >= SAMPLE_LINES:
            break
        if is_live and _is_settled(_read_top(lines, known, is_named), known):
            break
    if not any(map(str.strip, lines)):
        is_blank = not any(map(str.strip, chain.from_iterable(blocks)))
        raise PadlessError(
            f"{name} is empty" + ("." if is_blank else f" for its first {len(lines):,} lines.")
        )
    layout, _, header = reading = _read_top(lines, known, is_named)
    skipped = int(bool(EXCEL_HINT.fullmatch(lines[0])))
    rows = split_rows(name, chain([lines[skipped:]], blocks), layout, 1 + skipped)
    separator = "," if layout.separator == NO_SEPARATOR else layout.separator
    is_live = is_live and _is_settled(reading, known)
    table = table_from_grid(
        name, next(rows), rows, header, layout.width, separator=separator, is_live=is_live
    )
    if header:
        table.columns = _all_names(table, reading.rows[header.place].line)
    return table


def _is_settled(reading: Reading, known: Set[str]) -> bool:
    """Whether the lines so far show the columns that are wanted, so that no row need wait for more."""
    if reading.header:
        return reading.header.is_known and not all(
            map(Row.is_empty, reading.rows[reading.header.place + 1 :])
        )
    places = [int(name) for name in known if name.isdecimal()]
    if not places or reading.layout.width < max(places):
        return False
    cells = reading.rows[0].cells
    return len(cells) == reading.layout.width and any(are_prose([cell]) for cell in cells)


def _read_top(lines: list[str], known: Set[str], is_named: bool) -> Reading:
    lines, separators, first_line = lines[:SAMPLE_LINES], SEPARATORS, 1
    if hint := EXCEL_HINT.fullmatch(lines[0]):
        lines, first_line = lines[1:], 2
        separators, is_named = hint[1], True
    first = next(filter(str.strip, lines), "")
    if first.startswith("__label__") and "\t" not in first and not is_named:
        return Reading(PLAIN_LINES, [])
    present = [separator for separator in separators if any(separator in text for text in lines)]
    readings = [_read_with(separator, lines, first_line) for separator in present]
    if split := max(readings, key=_rank, default=None):
        split = split._replace(header=find_header(split.rows, known))
        if split.layout.width > 1 and (hint or _has_columns(split, known, is_named)):
            return split
    rows = _sample(lines, ONE_COLUMN, first_line)
    header = find_header(rows, known)
    if is_named or (header and header.is_known):
        return Reading(ONE_COLUMN, rows, header)
    return Reading(PLAIN_LINES, _sample(lines, PLAIN_LINES, first_line))


def _read_with(separator: str, lines: list[str], first_line: int) -> Reading:
    reading = _read_as(Layout(separator), lines, first_line)
    if separator == "\t":
        # A program that quotes cells would not have left a quote as it stands.
        written = ((lines[row.line - first_line], row.cells) for row in reading.rows)
        if reading.layout.width > 1 and not any(
            '"' in text and text.split("\t") == cells for text, cells in written
        ):
            return reading
        return max(_read_as(Layout(separator, has_quoting=False), lines, first_line), reading, key=_rank)
    spaces = [row.cells[1].startswith(" ") for row in reading.rows if any(row.cells[1:2])]
    if spaces and fmean(spaces) > (0.5 if spaces[0] else 0.9):
        return _read_as(Layout(separator, is_spaced=True), lines, first_line)
    return reading


def _read_as(layout: Layout, lines: list[str], first_line: int) -> Reading:
    rows = _sample(lines, layout, first_line)
    widths = Counter([len(row.cells) for row in rows if len(row.cells) > 1 and not row.is_empty()][-FOOT:])
    width = max(widths, key=lambda width: (widths[width], -width), default=1)
    return Reading(layout._replace(width=width), rows)


def _sample(lines: list[str], layout: Layout, first_line: int) -> list[Row]:
    """They end at any fault, which counts as a row that does not fit. Reading the file will report it."""
    rows: list[Row] = []
    try:
        split_lines_into(rows, "", lines, layout, first_line, is_last=False)
    except PadlessError as fault:
        rows.append(Row(first_line + len(rows), [str(fault)]))
    return rows


def _rank(reading: Reading) -> tuple[float, bool, int]:
    layout = reading.layout
    return _agreement(reading.rows, layout.width), layout.separator == "\t", layout.width


def _agreement(rows: list[Row], width: int) -> float:
    """The share of the rows that have this many cells, and more than one."""
    widths = [len(row.cells) for row in rows if not row.is_empty()]
    return widths.count(width) / len(widths) if width > 1 and widths else 0


def _has_columns(reading: Reading, known: Set[str], is_named: bool) -> bool:
    """Whether the separators divide cells, or are the commas of sentences in a single column."""
    layout, rows, header = reading
    filled = [row for row in rows if not row.is_empty()]
    agreement = _agreement(rows[header.place :] if header else rows, layout.width)
    is_punctuation = layout.is_spaced and layout.separator != "|"
    has_known_names = header is not None and header.is_known and len(rows[header.place].cells) > 1
    if len(filled[0].cells) == 1 and plain_name(filled[0].cells[0]) in known:
        is_title = (
            header is not None and has_known_names and len(filled) > 3 and rows[header.place] is filled[1]
        )
        return is_title and agreement == 1
    if header and has_known_names:
        is_first = rows[header.place] is filled[0]
        return (is_first and not is_punctuation) or (agreement > 0.5 and rows[header.place] is not filled[-1])
    if agreement < (0.5 if is_named else 0.8):
        return False
    whole = [row.cells for row in filled if len(row.cells) == layout.width]
    columns = [[cell.strip() for cell in column] for column in zip(*whole, strict=True)]
    kinds = {max(Kind, key=[kind_of(cell) for cell in column[-FOOT:]].count) for column in columns}
    if len(filled[0].cells) == 1 and (is_punctuation or not header):
        # A title is followed by a header, an empty row or dates. A column's name is followed by its texts.
        is_set_off = filled[1].line > filled[0].line + 1
        return Kind.DATE in kinds or (is_set_off and not is_punctuation)
    if not is_punctuation or kinds != {Kind.WORDS}:
        return True
    return agreement == 1 and any(are_labels(column) and len(set(column)) > 1 for column in columns)


def _all_names(table: Table, line: int) -> list[str]:
    """A header that is a cell short may mean that every row has one cell split in two."""
    names, rows = table.columns, table.sample
    if names[-1] or sum(bool(row.cells[-1].strip()) for row in rows) <= len(rows) / 2:
        return names
    if all(row.cells[0] == str(number) for number, row in enumerate(rows, 1)):
        return ["", *names[:-1]]  # R leaves its row numbers out of the header
    raise PadlessError(
        f"{table.name}, line {line}: the rows have {len(names)} cells, but the header names fewer. "
        f"Name every column, or put quotes round each cell that holds {table.separator!r}."
    )
