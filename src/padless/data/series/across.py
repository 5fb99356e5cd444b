"""Tables whose times run across the columns, turned so that each value has a row."""

import numpy as np
import polars as pl

from padless.data.series.frames import LINE
from padless.data.series.stamps import MONTH_NAMES, parse_stamps
from padless.data.tables.cells import Kind, kind_of
from padless.data.tables.rows import plain_name

TIME, VALUE = "time", "value"
FEWEST_TIMES = 4


def turn(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[str]] | None:
    """The turned table and the columns that name its series, if its header is one of times."""
    names = frame.drop(LINE).columns
    if len(names) < FEWEST_TIMES:
        return None
    if months := _month_columns(names):
        years = [name for name in names if frame[name].head(3).str.contains(r"^\s*[12]\d{3}\s*$").all()]
        if year := next((name for name in years if name not in months), None):
            stamp = pl.col(year).str.strip_chars() + "-" + pl.col(TIME).str.slice(0, 3)
            return _unpivot(frame, months, stamp, [year])
    # Beside a column of dates, names such as 2001 and 2002 are codes.
    if (times := _time_columns(names)) and not (times[0].isdecimal() and _are_dates(frame[names[0]])):
        return _unpivot(frame, times, pl.col(TIME), [])
    return None


def _are_dates(cells: pl.Series) -> bool:
    return all(kind_of(cell) is Kind.DATE for cell in cells.head(3))


def _month_columns(names: list[str]) -> list[str]:
    months = [name for name in names if plain_name(name)[:3] in MONTH_NAMES and plain_name(name).isalpha()]
    return months if tuple(plain_name(name)[:3] for name in months) == MONTH_NAMES else []


def _time_columns(names: list[str]) -> list[str]:
    """Most of the names, if they are stamps that run one way by like steps."""
    for order in "dmy", "mdy":
        times = parse_stamps(pl.Series(names), "", order=order).times
        if times.count() < max(FEWEST_TIMES, len(names) / 2):
            continue
        steps = np.diff(times.drop_nulls().to_numpy())
        are_numbers = all(name[:5].replace(".", "").isdecimal() for name in names[-FEWEST_TIMES:])
        is_even = np.mean(np.isclose(steps, np.median(steps), rtol=0.15)) >= (0.9 if are_numbers else 0.5)
        if is_even and ((steps > 0).all() or (steps < 0).all()):
            return pl.Series(names).filter(times.is_not_null()).to_list()
    return []


def _unpivot(
    frame: pl.DataFrame, times: list[str], stamp: pl.Expr, in_stamp: list[str]
) -> tuple[pl.DataFrame, list[str]]:
    """Columns to the left of the times name the series. Those to the right, such as a total, do not."""
    left = frame.columns[: frame.columns.index(times[0])]
    labels = [name for name in left if name not in in_stamp and name not in (TIME, VALUE)]
    turned = frame.unpivot(times, index=[*labels, *in_stamp, LINE], variable_name=TIME, value_name=VALUE)
    turned = turned.select(stamp.alias(TIME), *labels, VALUE, LINE).sort(LINE, maintain_order=True)
    varying = [name for name in labels if frame[name].n_unique() > 1]
    filled = [name for name in varying if (frame[name].str.strip_chars() != "").all()]
    alone = [name for name in filled if frame.select(name, *in_stamp).n_unique() == len(frame)]
    return turned, alone[:1] or varying
