"""One or more tables of a series as a frame of strings, with names for its columns and no rows but data."""

import re
from collections.abc import Sequence
from itertools import takewhile

import polars as pl

from padless.data.tables.cells import Kind, kind_of
from padless.data.tables.read import read_table
from padless.data.tables.rows import NUMBER, SHOWN_NUMBER, Row, Table
from padless.errors import PadlessError, notify

LINE = "\nline"  # no column of a user's is called this
CANDLE = ["time", "open", "high", "low", "close", "volume"]
TIME_NAME = re.compile("date|time|^(unix|epoch|year|month|day|ds|ts|period)$")
USUAL_NAMES = {*CANDLE, "date", "datetime", "timestamp", "unix", "year", "month", "day", "ds", "value"}
TOTAL = re.compile(r"\W*((grand )?totals?|sum|summe|gesamt|average|mean)\W*", re.IGNORECASE)


def read_frame(sources: Sequence[object], encoding: str | None) -> tuple[str, pl.DataFrame, str]:
    """Their name, their rows one after another, and their separator. The last column is `LINE`."""
    tables = [read_table(source, USUAL_NAMES, encoding) for source in sources]
    frames = list(map(_frame, tables))
    headed = [frame for table, frame in zip(tables, frames, strict=True) if table.has_header]
    names, parts = (headed or frames)[0].columns, []
    for table, frame in zip(tables, frames, strict=True):
        if frame.width != len(names) or (table.has_header and set(frame.columns) != set(names)):
            raise PadlessError(
                f"{table.name} has other columns than {tables[0].name}, so they are not one series"
            )
        renamed = dict(zip(frame.columns, names, strict=True))
        parts.append(frame.select(names) if table.has_header else frame.rename(renamed))
    return " and ".join(table.name for table in tables), pl.concat(parts), tables[0].separator


def _frame(table: Table) -> pl.DataFrame:
    more_names = _more_rows_of_names(table)
    names = _distinct_names(table.columns, more_names)
    table.sample = table.sample[len(more_names) :]
    blocks = []
    for block in table.blocks():
        # Files that were joined repeat their header.
        rows = [row for row in block if row.cells != table.columns or not table.has_header]
        cells = {name: [row.cells[n] for row in rows] for n, name in enumerate(names)}
        schema = dict.fromkeys(names, pl.String) | {LINE: pl.Int64}
        blocks.append(pl.DataFrame(cells | {LINE: [row.line for row in rows]}, schema))
    frame = pl.concat(blocks, rechunk=True)
    if len(frame) > 1 and _is_total(frame.row(-1)[:-1]):
        notify(f"{table.name}: passed over the total on line {frame[LINE][-1]}")
        frame = frame.head(-1)
    if not table.has_header and _are_candles(frame.head(1000)):
        frame = frame.rename(dict(zip(names, CANDLE, strict=False)))
    return frame


def _more_rows_of_names(table: Table) -> list[Row]:
    """Rows of units or of tickers, between the header and the first time."""

    def has_no_value(row: Row) -> bool:
        has_date = Kind.DATE in map(kind_of, row.cells)
        return (
            kind_of(row.cells[0]) is Kind.WORDS and not has_date and not any(map(NUMBER.fullmatch, row.cells))
        )

    rows = list(takewhile(has_no_value, table.sample))
    first = table.sample[len(rows) : len(rows) + 1]
    return rows if table.has_header and first and kind_of(first[0].cells[0]) is not Kind.WORDS else []


def _distinct_names(header: list[str], more_names: list[Row]) -> list[str]:
    """A second row of names may tell equal ones apart."""
    names = list(header)
    if more_names and len(set(names)) < len(names):
        names = [f"{name} {other}".strip() for name, other in zip(names, more_names[0].cells, strict=True)]
    for row in more_names:
        if not any(row.cells[1:]):  # pandas puts the name of its index on a row of its own
            names[0] = row.cells[0].strip()
    firsts = {name: number for number, name in reversed(list(enumerate(names, 1)))}
    return [name if name and firsts[name] == n else f"{name} ({n})" for n, name in enumerate(names, 1)]


def _is_total(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell.strip()]
    return (
        len(filled) > 1 and bool(TOTAL.fullmatch(filled[0])) and all(map(SHOWN_NUMBER.fullmatch, filled[1:]))
    )


def _are_candles(sample: pl.DataFrame) -> bool:
    """Exchanges write open, high, low and close after the time, with no header."""
    prices = sample.drop(LINE).get_columns()[1:5]
    if len(prices) < 4:
        return False
    opening, high, low, close = (one.str.replace(",", ".").cast(pl.Float64, strict=False) for one in prices)
    fits = (high >= opening) & (high >= close) & (low <= opening) & (low <= close)
    return fits.sum() > 0.9 * len(fits)
