"""One or more tables of a series as a frame of strings, with names for its columns and no rows but data."""

import re
from itertools import islice
from statistics import mode
from typing import Any

import polars as pl

from padless.core.errors import PadlessError, notify
from padless.data.delimited import header_names
from padless.data.rows import NUMBER, Row, Table, plain_name
from padless.data.series.numbers import are_numbers
from padless.data.tables import read_table

LINE = "\nline"  # no column of a user's is called this
ROWS_AT_ONCE = 4096
CANDLE = ["time", "open", "high", "low", "close", "volume"]
TIME_NAME = re.compile("date|time|^(unix|epoch|year|month|day|ds|ts|period)$")
STARTS_LIKE_A_VALUE = re.compile(
    r"\W*\d[^a-z]*[a-z]{0,4}$|.*\d[-/.: ,]+\d{2}|.*\d{4}$|\d{4}|[a-z]{3}-\d\d$", re.IGNORECASE
)


def read_frame(sources: list[Any], encoding: str | None) -> tuple[str, pl.DataFrame, str]:
    """Their name, their rows one after another, and their separator."""
    tables = [read_table(source, lambda *_: None, encoding) for source in sources]
    frames = [_frame(table) for table in tables]
    names = next((frame.columns for frame, is_named in frames if is_named), frames[0][0].columns)
    for table, (frame, is_named) in zip(tables, frames, strict=True):
        if len(frame.columns) != len(names) or (is_named and set(frame.columns) != set(names)):
            raise PadlessError(
                f"{table.name} has other columns than {tables[0].name}, so they are not one series"
            )
    whole = pl.concat(
        frame.select(names) if is_named else frame.rename(dict(zip(frame.columns, names, strict=True)))
        for frame, is_named in frames
    )
    return " and ".join(table.name for table in tables), whole, tables[0].separator


def _is_data(cells: list[str]) -> bool:
    """A stamp and a value at least, or a stamp alone, where titles and names have words."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    values = sum(map(_is_value, filled))
    return values >= 2 or (
        values == 1 and filled[0][0].isdigit() and not any(map(str.isalpha, filled[0][-3:]))
    )


def _first_data_row(table: Table) -> int:
    """Titles and names may have numbers too, but not in the column where the rows below have their first."""
    last = [row.cells for row in table.sample[-50:] if _is_data(row.cells)]
    if not last:
        raise PadlessError(
            f"{table.name} has no row with a time and a value. A series needs a column of each."
        )
    leads = mode(next(n for n, cell in enumerate(cells) if _is_value(cell)) for cells in last)
    return next(
        n for n, row in enumerate(table.sample) if _is_data(row.cells) and _is_value(row.cells[leads])
    )


def _is_value(cell: str) -> bool:
    return bool(STARTS_LIKE_A_VALUE.match(cell.strip()))


def _frame(table: Table) -> tuple[pl.DataFrame, bool]:
    """And whether the file names its columns."""
    names = table.columns if table.has_header else None
    if names is None:
        count = _first_data_row(table)
        above, table.sample = table.sample[:count], table.sample[count:]
        names = _names(table, above)
    columns = names or table.columns
    columns = [
        f"{one} ({n})" if not one or one in columns[: n - 1] else one for n, one in enumerate(columns, 1)
    ]
    rows, blocks = table.rows(), []
    while block := list(islice(rows, ROWS_AT_ONCE)):
        cells = {name: [row.cells[n] for row in block] for n, name in enumerate(columns)}
        blocks.append(pl.DataFrame(cells | {LINE: [row.line for row in block]}))
    frame = pl.concat(blocks, rechunk=True)
    if names is None:
        frame = frame.rename(dict(zip(columns, _candle_names(frame.head(1000)) or columns, strict=True)))
    return frame, names is not None


def _names(table: Table, above: list[Row]) -> list[str] | None:
    """The fullest of the rows above the data names the columns. A row below it may tell equal names apart."""

    def rank(row: Row) -> tuple[int, int, bool]:
        filled = [cell for cell in row.cells if cell.strip()]
        has_usual_name = any(TIME_NAME.search(name) or name in CANDLE for name in map(plain_name, filled))
        return len(filled) - bool(row.cells[0].strip()), -sum(map(_is_value, filled)), has_usual_name

    header = max(above, key=rank, default=None)
    if header is None or sum(map(bool, header.cells)) + (not header.cells[0]) <= len(header.cells) / 2:
        return None  # only titles
    names = header_names(table.name, header, table.sample, table.separator)
    below = above[above.index(header) + 1 :]
    if below and len(set(names)) < len(names):
        names = [f"{name} {other}".strip() for name, other in zip(names, below[0].cells, strict=True)]
    for row in below:
        if not any(row.cells[1:]):  # pandas puts the name of its index on a row of its own
            names[0] = row.cells[0].strip()
        elif any(map(NUMBER.fullmatch, row.cells)):
            notify(f"{table.name}: passed over line {row.line}, which has a number but no time")
    return names


def _candle_names(sample: pl.DataFrame) -> list[str] | None:
    """Exchanges write open, high, low and close after the time, with no header."""
    prices = sample.drop(LINE).get_columns()[1:5]
    if len(prices) < 4 or not all(are_numbers(column).mean() > 0.9 for column in prices):  # type: ignore[operator]
        return None
    opening, high, low, close = (one.str.replace(",", ".").cast(pl.Float64, strict=False) for one in prices)
    fits = ((high >= opening) & (high >= close) & (low <= opening) & (low <= close)).fill_null(False)
    numbers = [str(n) for n in range(1, sample.width)]
    return (CANDLE + numbers[len(CANDLE) :])[: len(numbers)] if fits.sum() > 0.9 * len(fits) else None
