"""CSV and its kin: the separator, the header, and the rows that are not data."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from padless.core.errors import PadlessError, notify
from padless.data.rows import SAMPLE_LINES, SHOWN_NUMBER, Row, Table

SEPARATORS = "\t,;|"
EXCEL_HINT = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
BARE_QUOTE = re.compile(r'(^|\t)[^"\t][^\t]*"')  # which a program that quotes cells never writes
RULE = re.compile(r"[-:+=\s]*")
TOTAL = re.compile(r"\W*((grand )?totals?|sum|summe|gesamt|average|mean)\W*", re.IGNORECASE)

# Given a table's name and its first rows, all of one width, gives the place of the header among them.
HeaderFinder = Callable[[str, list[Row]], int | None]


class Layout(NamedTuple):
    separator: str = ","
    quoted: bool = True  # tab-separated text is often written so that a quote is just a character
    width: int = 1
    agreeing: float = 0  # the share of rows that have that width


ONE_COLUMN = Layout("\x1f")  # in which a comma needs no quotes


def read_delimited(name: str, lines: Iterator[str], find_header: HeaderFinder, named: bool) -> Table:
    """`named` says that the file's name promises a delimited table."""
    head, separators = list(islice(lines, SAMPLE_LINES)), SEPARATORS
    if head and (hint := EXCEL_HINT.fullmatch(head[0])):
        head[0], separators, named = "", hint[1], True
    if not (first := next(filter(str.strip, head), "")):
        is_blank = not any(map(str.strip, lines))
        raise PadlessError(f"{name} is empty" + ("." if is_blank else f" for its first {len(head):,} lines."))
    layout = _choose_layout(head, separators)
    if not named and (layout.agreeing < 0.8 or (first.startswith("__label__") and "\t" not in first)):
        texts = (Row(line, [text]) for line, text in enumerate(chain(head, lines), 1) if text.strip())
        return Table.of(name, ["1"], texts, has_header=False)

    top, _ = _sample(head, layout)
    if top and len(top[0].cells) == 1 and sum(len(row.cells) == 1 for row in top) > len(top) / 2:
        top, _ = _sample(head, layout := ONE_COLUMN)
    width = layout.width if layout.agreeing >= 0.3 else 1
    while width > 1 and top and not any(cell.strip() for row in top for cell in row.cells[width - 1 : width]):
        width -= 1  # rows may end with a separator that the header lacks
    padded = [Row(row.line, _resized(row.cells, width)) for row in top]
    place = find_header(name, padded) if top else None
    if place is not None and len(top[place].cells) == 1:
        layout, width = ONE_COLUMN, 1
    rows = _split(chain(head, lines), layout)
    separator = "," if layout is ONE_COLUMN else layout.separator
    columns, header = [str(number) for number in range(1, width + 1)], None
    if place is not None:
        header, below = top[place], padded[place + 1 :]
        columns = header_names(name, Row(header.line, _resized(header.cells, width)), below, separator)
        if passed := sum(all(row.cells) for row in padded[:place]):
            notify(f"{name}: passed over {passed} full row(s) above the header on line {header.line}")
        is_underlined = bool(below and RULE.fullmatch("".join(below[0].cells)))
        rows = islice(rows, place + 1 + is_underlined, None)
    data = _data(name, rows, width, separator, header)
    return Table.of(name, columns, data, has_header=bool(header), separator=separator)


def header_names(name: str, header: Row, below: list[Row], separator: str) -> list[str]:
    """A header that is a cell short may mean that every row has one cell split in two."""
    names = [cell.strip() for cell in header.cells]
    if names[-1] or sum(bool(row.cells[-1].strip()) for row in below) <= len(below) / 2:
        return names
    if all(row.cells[0] == str(number) for number, row in enumerate(below, 1)):
        return ["", *names[:-1]]  # R leaves its row numbers out of the header
    raise PadlessError(
        f"{name}, line {header.line}: the rows have {len(names)} cells, but the header names fewer. "
        f"Name every column, or put quotes round each cell that holds {separator!r}."
    )


def _choose_layout(head: list[str], separators: str) -> Layout:
    readings = [Layout(separator) for separator in separators] + [Layout("\t", False)] * ("\t" in separators)
    has_bare_quotes, ranked = any(map(BARE_QUOTE.search, head)), {}
    for reading in readings:
        rows, is_broken = _sample(head, reading)
        widths = Counter(len(row.cells) for row in rows)
        if width := max(widths.keys() - {1}, key=lambda width: (widths[width], width), default=0):
            layout = reading._replace(width=width, agreeing=widths[width] / (len(rows) + is_broken))
            is_tab = layout.separator == "\t"
            # Of a tab's two readings the one with more rows is right: a stray quote swallows those after it.
            ranked[layout] = layout.agreeing, widths[width], is_tab, width, layout.quoted != has_bare_quotes
    return max(ranked, key=ranked.__getitem__, default=Layout(separators[0] if len(separators) == 1 else ","))


def _sample(head: list[str], layout: Layout) -> tuple[list[Row], bool]:
    """The rows up to any fault, and whether there is one."""
    rows: list[Row] = []
    try:
        rows.extend(_split(head, layout))
    except csv.Error as error:
        return rows, len(head) < SAMPLE_LINES or "end of data" not in str(error)  # it may end inside a cell
    return rows, False


def _split(lines: Iterable[str], layout: Layout) -> Iterator[Row]:
    """The rows that hold anything. A csv.Error gains the line that its row starts on."""
    if not layout.quoted:
        yield from (Row(n, text.split(layout.separator)) for n, text in enumerate(lines, 1) if text.strip())
        return
    is_tab, line = layout.separator == "\t", 1
    reader = csv.reader(
        (f"{text}\n" for text in lines), delimiter=layout.separator, strict=True, skipinitialspace=not is_tab
    )
    try:
        for cells in reader:
            if is_tab and reader.line_num > line and _are_whole_rows(cells):
                raise csv.Error("a quote opens here, and swallows the rows below")
            if cells and (cells[0].strip() or any(map(str.strip, cells))):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(error, line) from None


def _are_whole_rows(cells: list[str]) -> bool:
    return len(cells) > 1 and {line.count("\t") for line in "\t".join(cells).split("\n")} == {len(cells) - 1}


def _data(name: str, rows: Iterator[Row], width: int, separator: str, header: Row | None) -> Iterator[Row]:
    """Rows of the one width, without the headers of files that were joined on, or a total at the end."""
    last, names = None, header.cells if header and width > 1 else None
    try:
        for row in rows:
            if row.cells == names:
                continue
            if len(row.cells) != width:
                if any(map(str.strip, row.cells[width:])):
                    raise PadlessError(
                        f"{name}, line {row.line}: {len(row.cells)} cells, where the others have {width}. "
                        f"Put quotes round a cell that holds {separator!r}, or remove the row."
                    )
                row = Row(row.line, _resized(row.cells, width))
            if last:
                yield last
            last = row
    except csv.Error as error:
        fault, line = error.args
        if "new-line" in str(fault):
            raise PadlessError(f"{name}, line {line}: put quotes round the cell with a line break.") from None
        raise PadlessError(
            f'{name}, line {line}: {fault}. A quoted cell must end, and a " in it be doubled.'
        ) from None
    if last and _is_total(last.cells):
        notify(f"{name}: passed over the total on line {last.line}")
    elif last:
        yield last


def _is_total(cells: list[str]) -> bool:
    first, *others = [cell for cell in cells if cell.strip()]
    return bool(TOTAL.fullmatch(first) and others and all(map(SHOWN_NUMBER.fullmatch, others)))


def _resized(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]
