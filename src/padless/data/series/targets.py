"""Which column is to be forecast, where the user has not said."""

import re

import polars as pl

from padless.data.series.keys import is_named_as_key
from padless.data.tables.rows import Table, plain_name
from padless.errors import PadlessError

CLOSING_NAMES = "close", "adjclose", "closelast", "closeprice", "closingprice"
QUOTE_NAME = re.compile("close.*|price|last|lastprice")
# What stands beside a market's price, and not beside a shop's.
MARKET_NAME = re.compile("(high|low|marketcap).*|open|bid|ask")


def measurements(frame: pl.DataFrame, numeric: list[str]) -> list[str]:
    """Without codes and the rows' own numbers, unless there is nothing else."""

    def numbers_rows(column: str) -> bool:
        if any(map(str.isalpha, column.removeprefix("Unnamed"))):
            return False
        return bool((frame[column].cast(pl.Int64, strict=False).diff().fill_null(0)[1:] == 1).all())

    return [
        column for column in numeric if not is_named_as_key(column) and not numbers_rows(column)
    ] or numeric


def usual_target(choices: list[str], columns: Table) -> str:
    """A market's closing price, or the only column of numbers."""
    names = {plain_name(column): column for column in choices}
    for column in columns.columns:
        if plain_name(column) == "close" and column not in choices:
            return column  # to be refused for what it holds, rather than passed over
    if closing := [names[name] for name in CLOSING_NAMES if name in names]:
        return closing[0]
    quotes = [column for column in choices if QUOTE_NAME.fullmatch(plain_name(column))]
    if len(quotes) == 1 and any(map(MARKET_NAME.fullmatch, names)):
        return quotes[0]
    if len(choices) == 1:
        return choices[0]
    if not choices:
        raise PadlessError(
            f"{columns.name} has no column of numbers to forecast; its values are empty or text. "
            f"Name one with --target. {columns.listing()}"
        )
    raise PadlessError(
        f"which column of {columns.name} is to be forecast? Name it with --target, or take every one with "
        f"--target all. Its columns of numbers are: {', '.join(choices)}."
    )
