"""Which columns tell a table's series apart, and which series each row belongs to."""

import re
import unicodedata
from itertools import combinations
from math import prod

import numpy as np
import polars as pl

from padless.data.series.frames import LINE
from padless.data.tables.rows import plain_name
from padless.errors import PadlessError

STAMP = "\nstamp"  # the column of each row's time
SERIES_NAME = re.compile("symbol|ticker|uniqueid|series|seriesid|asset|coin|pair|id|itemid|store")
CODE_NAME = re.compile(
    "(store|shop|item|product|sku|dept|department|site|station|sensor|meter|location|region|customer)"
    "(id|no|nbr|num|number|code)?"
)
MOST_KEYS, MOST_CANDIDATES = 4, 10


def is_named_as_key(column: str) -> bool:
    name = plain_name(column)
    return bool(SERIES_NAME.fullmatch(name) or CODE_NAME.fullmatch(name) or column.lower().endswith("_id"))


def find_keys(frame: pl.DataFrame, columns: list[str], numeric: list[str]) -> list[str]:
    """Columns of words, or of codes that are named so. Any other column of numbers may be a measurement."""
    words = [column for column in columns if column not in numeric]
    named = [column for column in columns if is_named_as_key(column)]
    sure = [column for column in named if column in words and SERIES_NAME.fullmatch(plain_name(column))]
    keys = _with_few_kinds(frame, sure)[:1]
    others = [column for column in dict.fromkeys(named + words) if column not in keys]
    more = telling_apart(frame, keys, others)
    # A column of remarks may happen to differ on a few repeated rows.
    if set(more) <= set(named) or _count(frame, keys + more) > 1.2 * _count(frame, keys):
        return keys + more
    return keys


def telling_apart(frame: pl.DataFrame, keys: list[str], columns: list[str]) -> list[str]:
    """The fewest of `columns` that, with `keys`, give nearly all rows that share a stamp their own series."""
    if (apart := _count(frame, keys)) == len(frame):
        return []
    rows = frame.drop(LINE).n_unique()
    candidates = _with_few_kinds(frame, columns)[:MOST_CANDIDATES] if apart < rows else []
    kinds = {column: frame[column].n_unique() for column in candidates}
    needed = rows - 0.05 * (rows - apart)
    for size in range(1, MOST_KEYS + 1):
        for chosen in combinations(candidates, size):
            if apart * prod(map(kinds.__getitem__, chosen)) >= needed <= _count(frame, [*keys, *chosen]):
                return sorted(chosen, key=frame.columns.index)
    return []


def _count(frame: pl.DataFrame, keys: list[str]) -> int:
    return frame.select(*keys, STAMP).n_unique()


def _with_few_kinds(frame: pl.DataFrame, columns: list[str]) -> list[str]:
    """Those whose values each come on several rows, as a series' name does."""
    counts = {column: frame[column].unique_counts().to_numpy() for column in columns}
    return [column for column, rows in counts.items() if len(rows) > 1 and np.quantile(rows, 0.75) >= 3]


def series_names(frame: pl.DataFrame, keys: list[str], name: str) -> pl.Series:
    """For each row. With no keys they are all empty."""
    if not keys:
        return pl.repeat("", len(frame), eager=True)
    cells = frame.select(pl.col(STAMP), *(frame[key].str.strip_chars() for key in keys))
    is_empty = np.all([(cells[key] == "").to_numpy() for key in keys], 0)
    if 0 < is_empty.sum() < len(frame):
        line = frame[LINE][int(is_empty.argmax())]
        raise PadlessError(f"{name}, line {line}: {keys[0]!r} is empty. Name the series on every row.")
    labels = cells[keys[0]]
    for key in keys[1:]:
        labels = labels + " / " + cells[key]
    spellings = labels.value_counts(name=LINE).sort(LINE, labels.name)[labels.name]
    folded = {one: unicodedata.normalize("NFKC", one).casefold().rstrip(".") for one in spellings}
    commonest = {key: one for one, key in folded.items()}
    if len(commonest) == len(folded):
        return labels
    # "North" and "north" are one series, unless each has its own value for some time.
    merged = labels.replace({one: commonest[key] for one, key in folded.items()})
    is_safe = pl.DataFrame([merged, frame[STAMP]]).n_unique() == cells.n_unique()
    return merged if is_safe else labels


def owners_of(labels: pl.Series) -> tuple[list[str], np.ndarray]:
    """The names in order, and the place of each row's among them."""
    return labels.unique().sort().to_list(), labels.rank("dense").to_numpy().astype(int) - 1
