"""Tables as people save them: delimited text, JSON Lines, Parquet or a data frame. Cells stay strings."""

import csv
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

from padless.core.errors import PadlessError
from padless.data.lines import File, name_of, read_blocks, read_bytes, suffix_of

DELIMITED, JSON_LINES, PARQUET = {".csv", ".tsv", ".tab"}, {".jsonl", ".ndjson", ".json"}, {".parquet", ".pq"}
SEPARATORS = "\t,;|"
SAMPLE_LINES = 1000  # that decide the layout
MOST_TITLE_ROWS = 20


class Row(NamedTuple):
    line: int
    cells: list[str]
    record: dict[str, Any] | None = None  # as JSON Lines had it


@dataclass
class Table:
    name: str
    columns: list[str]  # "1", "2", ... if there is no header
    sample: list[Row]  # the first rows
    rest: Iterator[Row]
    has_header: bool = True
    separator: str = ","

    def rows(self) -> Iterator[Row]:
        """Once only: the rest are read as they are asked for."""
        return chain(self.sample, self.rest)

    def find(self, column: str) -> int:
        """By its name, in any letter case; or by its number, from 1."""
        for spelling in str, plain_name:
            if (
                len(
                    places := [n for n, name in enumerate(self.columns) if spelling(name) == spelling(column)]
                )
                == 1
            ):
                return places[0]
        if column.isdecimal() and 0 < int(column) <= len(self.columns):
            return int(column) - 1
        raise PadlessError(f"{self.name} has no single column called {column!r}. {self.listing()}")

    def listing(self) -> str:
        return f"Its columns are: {', '.join(self.columns)}" + (
            "." if self.has_header else " (it has no header)."
        )


# Given a table's first row and those after it, says whether that row is a header.
HeaderTest = Callable[[list[str], list[list[str]]], bool]


def plain_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def is_table(path: File | None) -> bool:
    return suffix_of(path) in DELIMITED | JSON_LINES | PARQUET


def read_table(source: Any, is_header: HeaderTest, encoding: str | None = None) -> Table:
    """From a file, standard input (None), a data frame, or a mapping of names to columns.

    Text with no separator gives a table of one column.
    """
    if source is not None and not isinstance(source, str | os.PathLike):
        return _from_columns("the table", source)
    name, suffix = name_of(source), suffix_of(source)
    if suffix in PARQUET:
        return _from_parquet(name)
    lines = chain.from_iterable(read_blocks(source, encoding))
    head = list(islice(lines, SAMPLE_LINES))
    first = next(filter(str.strip, chain(head, lines)), "").strip()
    if not first or not any(map(str.strip, head)):
        raise PadlessError(f"{name} is empty" + (f" for its first {SAMPLE_LINES:,} lines." if first else "."))
    if suffix in JSON_LINES or (first.startswith('{"') and first.endswith("}")):
        return _from_json_lines(name, chain(head, lines))
    return _from_delimited(name, head, lines, is_header, suffix in DELIMITED)


def _as_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and value != value):
        return ""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list | bool) else str(value)


def _sampled(name: str, columns: list[str], rows: Iterator[Row], **layout: Any) -> Table:
    sample = list(islice(rows, SAMPLE_LINES))
    if not sample:
        raise PadlessError(f"{name} has a header but no rows.")
    return Table(name, columns, sample, rows, **layout)


def _from_columns(name: str, frame: Any) -> Table:
    if not isinstance(frame, Mapping) and not hasattr(frame, "columns"):
        raise PadlessError(
            f"expected a file, a data frame or a mapping of columns, not a {type(frame).__name__}"
        )
    columns = list(frame if isinstance(frame, Mapping) else frame.columns)
    if len({len(frame[column]) for column in columns}) > 1:
        raise PadlessError(
            f"the columns differ in length: { {column: len(frame[column]) for column in columns} }"
        )
    rows = enumerate(zip(*(frame[column] for column in columns), strict=True), 1)
    return _sampled(
        name, list(map(str, columns)), (Row(line, list(map(_as_text, row))) for line, row in rows)
    )


def _from_parquet(name: str) -> Table:
    import polars

    try:
        # Given a name, polars would take it for a pattern or a URL.
        return _from_columns(name, polars.read_parquet(b"".join(read_bytes(name))))
    except polars.exceptions.PolarsError as error:
        raise PadlessError(f"{name} is not a whole Parquet file: {error}") from None


def _from_json_lines(name: str, lines: Iterable[str]) -> Table:
    def parse(number: int, line: str) -> dict[str, Any]:
        try:
            if isinstance(record := json.loads(line), dict):
                json.dumps(record, ensure_ascii=False).encode()  # half of a surrogate pair is not text
                return record
        except (ValueError, RecursionError):
            pass
        raise PadlessError(
            f"{name}, line {number}: not a JSON object. JSON Lines has one whole object a line."
        )

    records = ((number, parse(number, line)) for number, line in enumerate(lines, 1) if line.strip())
    first = list(islice(records, SAMPLE_LINES))
    columns = list(dict.fromkeys(key for _, record in first for key in record))
    rows = (
        Row(n, [_as_text(record.get(key)) for key in columns], record) for n, record in chain(first, records)
    )
    return _sampled(name, columns, rows)


def _split(lines: Iterable[str], separator: str, quoted: bool) -> Iterator[Row]:
    """The rows that hold anything. A csv.Error gains the line that its row starts on."""
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    spaced = separator != "\t"
    reader = csv.reader(
        (f"{t}\n" for t in lines), delimiter=separator, quoting=quoting, strict=True, skipinitialspace=spaced
    )
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(error, line) from None


def _choose_layout(head: list[str]) -> tuple[float, int, str, bool]:
    """The share of rows that agree on a width, that width, the separator, and whether quotes count."""
    layouts = []
    # Tab-separated text is often written with no quoting, so that a quote is just a character.
    for separator, quoted in [*((separator, True) for separator in SEPARATORS), ("\t", False)]:
        widths: Counter[int] = Counter()
        try:
            for row in _split(head, separator, quoted):
                widths[len(row.cells)] += 1
        except csv.Error as error:
            if len(head) < SAMPLE_LINES or "end of data" not in str(
                error
            ):  # the sample may end inside a cell
                widths[0] += 1
        if width := max(widths.keys() - {0, 1}, key=lambda width: (widths[width], width), default=0):
            layouts.append((widths[width] / widths.total(), width, separator, quoted, widths[width]))
    # Of a tab's two readings the one with more rows is right: a stray quote swallows those after it.
    best = max(layouts, key=lambda one: (one[0], one[4], one[2] == "\t", one[1]), default=(0, 1, ",", True))
    return best[:4]


def _from_delimited(
    name: str, head: list[str], rest: Iterator[str], is_header: HeaderTest, named: bool
) -> Table:
    """`named` says that the file's name promises a delimited table."""
    agreeing, width, separator, quoted = _choose_layout(head)
    if agreeing < 0.8 and not named:
        lines = (Row(line, [text]) for line, text in enumerate(chain(head, rest), 1) if text.strip())
        return _sampled(name, ["1"], lines, has_header=False)
    if agreeing < 0.3:
        width = 1

    def read() -> Iterator[Row]:
        try:
            yield from _split(chain(head, rest), separator, quoted)
        except csv.Error as error:
            raise PadlessError(
                f"{name}, line {error.args[1]}: {error.args[0]}. "
                'A quoted cell must end, and a " in it be doubled.'
            ) from None

    rows = read()
    top = list(islice(rows, SAMPLE_LINES))
    if not top:
        raise PadlessError(f"{name} is empty.")
    while width > 1 and not any(cell.strip() for row in top for cell in row.cells[width - 1 : width]):
        width -= 1  # rows may end with a separator that the header lacks
    header, start = None, 0
    for place, row in enumerate(top[:MOST_TITLE_ROWS]):
        is_whole = len(row.cells) >= width and sum(map(bool, row.cells)) >= min(2, width)
        below = [one.cells for one in top[place + 1 :] if len(one.cells) == width]
        if is_whole and is_header(row.cells[:width], below):
            header, start = [cell.strip() for cell in row.cells[:width]], place + 1
        if header or (
            is_whole and width > 2
        ):  # rows above a header are titles; with no header, they are data
            break

    def fitted(row: Row) -> Row:
        if any(map(str.strip, row.cells[width:])):
            raise PadlessError(
                f"{name}, line {row.line}: {len(row.cells)} cells, where the others have {width}. "
                f"Put quotes round a cell that holds {separator!r}."
            )
        return row if len(row.cells) == width else Row(row.line, (row.cells + [""] * width)[:width])

    columns = header or [str(number) for number in range(1, width + 1)]
    return _sampled(
        name, columns, map(fitted, chain(top[start:], rows)), has_header=bool(header), separator=separator
    )
