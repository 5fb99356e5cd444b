"""From a user's export to values on a regular grid of time, with an account of what was understood."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from padless.core.errors import PadlessError
from padless.core.settings import check_choice
from padless.data.columns import Columns, as_list
from padless.data.series.calendar import Calendar
from padless.data.series.frames import LINE, read_frame
from padless.data.series.numbers import are_numbers, bare, decimal_mark, parse_numbers
from padless.data.series.stamps import DAY, SECOND, TIME, Stamps, parse_stamps
from padless.data.tables import Table, plain_name

CLOSING_NAMES = "adjclose", "close", "closelast", "closeprice", "closingprice", "price", "last"
PRICE_NAME = re.compile("close|price|^(open|high|low|last)")
TIME_NAME = re.compile("date|time|^(unix|epoch|year|month|day|ds|ts|period)$")
SERIES_NAMES = (
    "symbol",
    "ticker",
    "uniqueid",
    "series",
    "seriesid",
    "asset",
    "coin",
    "pair",
    "id",
    "itemid",
    "store",
)
MOST_CELLS = 2 * 10**8


@dataclass
class Series:
    name: str
    time_column: str
    series_column: str | None
    series: list[str]  # [""] if there is one
    targets: list[str]
    covariates: list[str]
    values: np.ndarray  # (series, targets then covariates, steps), NaN where nothing is known
    calendar: Calendar
    first_number: int  # of step 0, in the calendar
    is_utc: bool
    rows: int
    repeats: int

    def __len__(self) -> int:
        return self.values.shape[-1]

    @property
    def are_prices(self) -> bool:
        named = all(PRICE_NAME.search(plain_name(target)) for target in self.targets)
        return named and not (self.values[:, : len(self.targets)] <= 0).any()

    @property
    def channel_names(self) -> list[str]:
        """Each target of each series."""
        return [f"{one} {target}".strip() for one in self.series for target in self.targets]

    def times(self, steps: Any) -> np.ndarray:
        return self.calendar.time(self.first_number + np.asarray(steps, np.int64))

    def stamp(self, step: int) -> str:
        """In ISO form."""
        calendar, time = self.calendar, int(self.times(step))
        if calendar.in_months or calendar.step % DAY == calendar.phase % DAY == 0:
            return str(np.datetime64(time, "us").astype("M8[D]"))
        return (
            str(np.datetime64(time, "us").astype("M8[us]" if calendar.step % SECOND else "M8[s]"))
            + "Z" * self.is_utc
        )

    def gaps(self) -> list[dict[str, Any]]:
        """Runs of steps, inside a series, at which it has no target's value."""
        found = []
        for name, values in zip(self.series, self.values, strict=True):
            known = np.flatnonzero(~np.isnan(values[: len(self.targets)]).all(0))
            for place in np.flatnonzero(np.diff(known) > 1):
                gap = {
                    "from": self.stamp(known[place] + 1),
                    "steps": int(known[place + 1] - known[place] - 1),
                }
                found.append(gap | ({"series": name} if name else {}))
        return found


def read_series(
    source: Any,
    *,
    target: Columns = None,
    time: str | None = None,
    series: str | None = None,
    covariate: Columns = None,
    date_order: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Series:
    """`source` is a file, a data frame, or a list of files that continue each other."""
    if isinstance(source, Series):
        return source
    check_choice("date_order", date_order or "dmy", Literal["dmy", "mdy"])
    check_choice("decimal", decimal or ".", Literal[".", ","])
    name, frame = read_frame(source if isinstance(source, list) else [source], encoding)
    columns = Table(name, frame.columns[:-1], [], iter([]))

    def find(column: str) -> str:
        return columns.columns[columns.find(column)]

    time, time_like = _time_column(frame, time and find(time), name)
    sample = frame.gather_every(len(frame) // 2000 + 1)
    numeric = [
        column for column in columns.columns if column not in time_like and _is_numeric(sample[column])
    ]
    stamps = _stamps(frame, time, date_order, name)
    frame = _stamped_rows(frame.with_columns(stamps.times.alias("\ntime")), time, numeric, name)

    series = (
        find(series)
        if series
        else _series_column(frame, [c for c in columns.columns if c not in time_like], numeric)
    )
    covariates = list(map(find, as_list(covariate)))
    choices = [column for column in numeric if column != series and column not in covariates]
    targets = (
        choices
        if as_list(target) == ["all"]
        else list(map(find, as_list(target))) or [_usual_target(choices, columns)]
    )
    mark = decimal_mark(
        [frame[c] if c in targets + covariates else sample[c] for c in {*numeric, *targets, *covariates}],
        decimal,
        name,
    )
    values = np.array(
        [parse_numbers(frame[c], mark, frame[LINE], name).to_numpy() for c in targets + covariates]
    )
    for column, found in zip(targets + covariates, values, strict=True):
        if np.isnan(found).all():
            raise PadlessError(
                f"{name}: the column {column!r} is empty. Name another with --target. {columns.listing()}"
            )

    used = np.flatnonzero(~np.isnan(values[: len(targets)]).all(0))
    times = frame["\ntime"].to_numpy()
    used = (
        used if times[used[-1]] >= times[used[0]] else used[::-1]
    )  # oldest first, so that the latest repeat wins
    labels = frame[series].str.strip_chars().to_numpy() if series else np.zeros(len(frame), str)
    names, owners = np.unique(labels[used], return_inverse=True)
    calendar = Calendar.of(times[used], name)
    numbers = calendar.place(times[used])
    grid, repeats = _on_grid(values[:, used], owners, numbers - numbers.min(), name)
    return Series(
        name,
        time,
        series,
        names.tolist(),
        targets,
        covariates,
        grid,
        calendar,
        int(numbers.min()),
        stamps.is_utc,
        len(used) - repeats,
        repeats,
    )


def _is_numeric(cells: pl.Series) -> bool:
    return are_numbers(cells).sum() >= max(0.8 * bare(cells).count(), 1)


def _time_column(frame: pl.DataFrame, named: str | None, name: str) -> tuple[str, list[str]]:
    """The column to use, and all that hold times. Written dates come first: epochs are wrong more often."""
    written, counted, sample = [], [], frame.head(300)
    for column in frame.columns[:-1]:
        is_named = column == named or bool(TIME_NAME.search(plain_name(column)))
        found = max(
            (parse_stamps(sample[column], order, is_named, name) for order in ("dmy", "mdy")),
            key=lambda s: s.times.count(),
        )
        if found.times.count() >= 0.8 * len(sample):
            steps = found.times.drop_nulls().diff().drop_nulls()
            runs_one_way = (
                max((steps >= 0).sum(), (steps <= 0).sum()) >= 0.95 * len(steps) and steps.abs().sum()
            )
            if not _is_numeric(sample[column]):
                written.append(column)
            elif is_named or (
                runs_one_way and (column == frame.columns[0] or steps.n_unique() < len(steps) / 4)
            ):
                counted.append(column)
    if named is None and not written + counted:
        raise PadlessError(
            f"{name} has no column of dates or times. Add one, or name it with --time. "
            f"Its columns are: {', '.join(frame.columns[:-1])}."
        )
    return named or (written + counted)[0], written + counted


def _stamps(frame: pl.DataFrame, time: str, order: str | None, name: str) -> Stamps:
    cells = frame[time]
    for clock in frame.drop(LINE, time).get_columns():  # the time of day may have a column of its own
        head = clock.head(50).str.strip_chars().str.to_lowercase()
        if (head.str.contains(f"^{TIME}$") & head.str.contains(":")).all() and not cells.head(
            50
        ).str.contains(":").any():
            cells = cells + " " + clock
    return parse_stamps(cells, order, True, name)


def _stamped_rows(frame: pl.DataFrame, time: str, numeric: list[str], name: str) -> pl.DataFrame:
    """A row with no stamp and no number is a note, or the header of a file that was joined on."""
    odd = frame.filter(pl.col("\ntime").is_null())
    has_value = pl.select(
        pl.any_horizontal(False, *(are_numbers(odd[column]) for column in numeric))
    ).to_series()
    if len(odd) == len(frame) or has_value.any():
        row = odd.row(int(has_value.arg_max() or 0), named=True)
        raise PadlessError(
            f"{name}, line {row[LINE]}: {row[time]!r:.40} in {time!r} is not a date or time. Mend or "
            "remove that row, or name another column with --time."
        )
    return frame.drop_nulls("\ntime")


def _series_column(frame: pl.DataFrame, columns: list[str], numeric: list[str]) -> str | None:
    """One that is named so, or that holds words and tells repeated stamps apart."""
    stamps = frame["\ntime"].n_unique()
    for column in columns:
        kinds, is_named = frame[column].n_unique(), plain_name(column) in SERIES_NAMES
        if (is_named or column not in numeric) and 1 < kinds <= len(frame) / 5:
            apart = frame.select(column, "\ntime").n_unique()
            if (is_named and column not in numeric) or (apart > 1.2 * stamps and apart > 0.95 * len(frame)):
                return column
    return None


def _usual_target(choices: list[str], columns: Table) -> str:
    names = {plain_name(column): column for column in choices}
    if empty := [c for c in columns.columns if plain_name(c) == "close" and c not in choices]:
        return empty[0]  # to be refused for what it holds, rather than passed over
    if closing := [names[name] for name in CLOSING_NAMES if name in names]:
        return names.get("close", closing[0])
    if len(closing := [column for name, column in names.items() if name.startswith("close")] or choices) == 1:
        return closing[0]
    if not choices:
        raise PadlessError(
            f"{columns.name} has no column of numbers to forecast; its values are empty or text. "
            f"Name one with --target. {columns.listing()}"
        )
    raise PadlessError(
        f"which column of {columns.name} is to be forecast? Name it with --target, or take every one "
        "with "
        f"--target all. Its columns of numbers are: {', '.join(choices)}."
    )


def _on_grid(values: np.ndarray, owners: np.ndarray, steps: np.ndarray, name: str) -> tuple[np.ndarray, int]:
    """And how many rows repeated a stamp."""
    shape = int(owners.max()) + 1, len(values), int(steps.max()) + 1
    if shape[2] > 10 * len(np.unique(steps)):
        raise PadlessError(
            f"{name}: over nine steps in ten are missing. "
            "Look for a mistyped date, or resample it to a regular step."
        )
    if np.prod(shape) > MOST_CELLS:
        raise PadlessError(f"{name} makes {np.prod(shape):,} values, and the limit is {MOST_CELLS:,}")
    _, from_end = np.unique((owners * shape[2] + steps)[::-1], return_index=True)
    kept, grid = len(steps) - 1 - from_end, np.full(shape, np.nan)
    grid[owners[kept], :, steps[kept]] = values[:, kept].T
    differing = np.sum(~np.isclose(grid[owners, 0, steps], values[0], rtol=1e-3, equal_nan=True))
    if differing > 0.2 * len(steps):
        raise PadlessError(
            f"{name}: {differing:,} rows repeat a stamp with another value. If they belong to "
            "different series, name the column that tells them apart with --series."
        )
    return grid, len(steps) - len(kept)
