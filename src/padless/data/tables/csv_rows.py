"""Lines to rows of cells, for a known separator, in blocks as the lines arrive."""

import csv
from collections.abc import Iterable, Iterator
from itertools import count, islice, repeat
from operator import add
from typing import NamedTuple

from padless.data.tables.rows import Row, make_rows
from padless.errors import PadlessError

NO_SEPARATOR = "\0"  # which no text file holds


class Layout(NamedTuple):
    separator: str
    width: int = 0  # of most rows, once that is known
    has_quoting: bool = True  # tab-separated text is often written so that a quote is just a character
    is_spaced: bool = False  # a space follows each separator


ONE_COLUMN = Layout(NO_SEPARATOR, 1)  # in which a comma needs no quotes


def split_rows(
    name: str, blocks: Iterable[list[str]], layout: Layout, first_line: int = 1
) -> Iterator[list[Row]]:
    waiting: list[str] = []  # the lines of a row whose quoted cell has not ended
    for block in blocks:
        rows: list[Row] = []
        lines = waiting + block
        waiting = split_lines_into(rows, name, lines, layout, first_line, is_last=False)
        first_line += len(lines) - len(waiting)
        yield rows
    split_lines_into(rows := [], name, waiting, layout, first_line, is_last=True)
    yield rows


def split_lines_into(
    rows: list[Row], name: str, lines: list[str], layout: Layout, first_line: int, is_last: bool
) -> list[str]:
    """Gives back the lines of a row that is not whole yet. After an error, `rows` has those before it."""
    separator = layout.separator
    if not layout.has_quoting or not (layout.is_spaced or '"' in "".join(lines)):
        rows += make_rows(count(first_line), [text.split(separator) for text in lines])
        return []
    # Between tabs, and in a single column, people write quotes that enclose no cell.
    forgives, width, done = separator in ("\t", NO_SEPARATOR), layout.width, 0
    while done < len(lines):
        start, remaining = done, map(add, islice(lines, done, None), repeat("\n"))
        reader = csv.reader(remaining, delimiter=separator, strict=True, skipinitialspace=layout.is_spaced)
        try:
            for cells in reader:
                end = start + reader.line_num
                is_odd = forgives and (end > done + 1 or len(cells) < width)
                if is_odd and _are_whole_rows(lines[done:end], width or len(cells)):
                    raise csv.Error("a stray quote")
                rows.append(tuple.__new__(Row, (first_line + done, cells or [""], None)))  # as in `make_rows`
                done = end
        except csv.Error as error:
            if "end of data" in str(error) and not is_last:
                return lines[done:]
            if not forgives:
                raise PadlessError(f"{name}, line {first_line + done}: {_explain(error)}") from None
            rows.append(Row(first_line + done, lines[done].split(separator)))
            done += 1
    return []


def _are_whole_rows(lines: list[str], width: int) -> bool:
    """Whether each line has all the cells of a row, if its quotes are taken for text."""
    has_one_pair = sum(text.count('"') for text in lines) == 2
    return has_one_pair and width > 1 and all(text.count("\t") == width - 1 for text in lines if text)


def _explain(error: csv.Error) -> str:
    if "new-line" in str(error):
        return "put quotes round the cell with a line break."
    return f'{error}. A quoted cell must end, and a " in it be doubled.'
