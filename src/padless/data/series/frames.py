"""One or more tables of a series as a frame of strings, with names for its columns and no rows but data."""

import re
from itertools import islice
from typing import Any

import polars as pl

from padless.core.errors import PadlessError
from padless.data.series.numbers import are_numbers
from padless.data.tables import Table, read_table

LINE = "\nline"  # no column of a user's is called this
CANDLE = ["time", "open", "high", "low", "close", "volume"]
STARTS_LIKE_A_VALUE = re.compile(r"\W*\d[^a-z]*[a-z]{0,4}$|.*\d[-/.: ,]+\d{2}|.*\d{4}$|\d{4}", re.IGNORECASE)


def read_frame(sources: list[Any], encoding: str | None) -> tuple[str, pl.DataFrame]:
    """Their name, and their rows one after another."""
    tables = [read_table(source, lambda *_: False, encoding) for source in sources]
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
    return " and ".join(table.name for table in tables), whole


def _is_data(cells: list[str]) -> bool:
    """A stamp and a value at least, or a stamp alone, where titles and names have words."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    values = sum(bool(STARTS_LIKE_A_VALUE.match(cell)) for cell in filled)
    return values >= 2 or (
        values == 1 and filled[0][0].isdigit() and not any(map(str.isalpha, filled[0][-3:]))
    )


def _frame(table: Table) -> tuple[pl.DataFrame, bool]:
    headers = []
    if not table.has_header:
        count = next((n for n, row in enumerate(table.sample) if _is_data(row.cells)), None)
        if count is None:
            raise PadlessError(
                f"{table.name} has no row with a time and a value. A series needs a column of each."
            )
        headers, table.sample = [row.cells for row in table.sample[:count]], table.sample[count:]
    names = _names(headers) if headers else table.columns
    names = [
        f"{name} ({n})" if not name or name in names[: n - 1] else name for n, name in enumerate(names, 1)
    ]
    rows, schema = table.rows(), dict.fromkeys(names, pl.String) | {LINE: pl.Int64}
    blocks = iter(lambda: [(*row.cells, row.line) for row in islice(rows, 2**16)], [])
    frame = pl.concat(pl.DataFrame(block, schema, orient="row") for block in blocks)
    is_named = table.has_header or max((sum(map(bool, row)) for row in headers), default=0) > len(names) / 2
    if not is_named:
        frame = frame.rename(dict(zip(names, _candle_names(frame.head(1000)) or table.columns, strict=True)))
    return frame, is_named


def _names(headers: list[list[str]]) -> list[str]:
    """The fullest of the rows above the data names the columns. A row below it may tell equal names apart."""
    top = max(range(len(headers)), key=lambda n: sum(bool(cell.strip()) for cell in headers[n][1:]))
    names, below = [cell.strip() for cell in headers[top]], headers[top + 1 :]
    if below and len(set(names)) < len(names):
        names = [f"{name} {other}".strip() for name, other in zip(names, below[0], strict=True)]
    for row in below:
        if not any(row[1:]):  # pandas puts the name of its index on a row of its own
            names[0] = row[0].strip()
    return names


def _candle_names(sample: pl.DataFrame) -> list[str] | None:
    """Exchanges write open, high, low and close after the time, with no header."""
    prices = sample.drop(LINE).get_columns()[1:5]
    if len(prices) < 4 or not all(are_numbers(column).mean() > 0.9 for column in prices):  # type: ignore[operator]
        return None
    opening, high, low, close = (column.cast(pl.Float64, strict=False) for column in prices)
    fits = ((high >= opening) & (high >= close) & (low <= opening) & (low <= close)).fill_null(False)
    numbers = [str(n) for n in range(1, sample.width)]
    return (CANDLE + numbers[len(CANDLE) :])[: len(numbers)] if fits.sum() > 0.9 * len(fits) else None
