"""From a user's export to values on a regular grid of time, with an account of what was understood."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from padless.core.errors import PadlessError, notify
from padless.core.settings import check_choice
from padless.data.columns import Columns, as_list
from padless.data.rows import Table, plain_name
from padless.data.series.calendar import Calendar, distinct
from padless.data.series.frames import LINE, read_frame
from padless.data.series.numbers import are_numbers, decimal_mark, is_numeric, parse_numbers
from padless.data.series.stamps import DAY, SECOND
from padless.data.series.times import find_time_column, read_stamps

CLOSING_NAMES = "adjclose", "close", "closelast", "closeprice", "closingprice", "price", "last"
PRICE_NAME = re.compile("close|price|^(open|high|low|last)")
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
    series: Columns = None,
    covariate: Columns = None,
    date_order: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Series:
    """`source` is a file, a data frame, or a list of files that continue each other."""
    if isinstance(source, Series):
        return source
    check_choice("date_order", date_order or "dmy", Literal["dmy", "mdy", "ymd"])
    check_choice("decimal", decimal or ".", Literal[".", ","])
    name, frame, separator = read_frame(source if isinstance(source, list) else [source], encoding)
    columns = Table(name, frame.columns[:-1], [], iter([]))

    def find(column: str) -> str:
        return columns.columns[columns.find(column)]

    time, time_like = find_time_column(frame, time and find(time), name)
    sample = frame.gather_every(len(frame) // 2000 + 1)
    numeric = [column for column in columns.columns if column not in time_like and is_numeric(sample[column])]
    stamps = read_stamps(frame, time, date_order, name)
    frame = _stamped_rows(frame.with_columns(stamps.times.alias("\ntime")), time, numeric, name)

    if len(keys := list(map(find, as_list(series)))) > 1:
        frame = frame.with_columns(pl.concat_str(keys, separator=" / ").alias(" / ".join(keys)))
    series = (
        " / ".join(keys)
        if keys
        else _series_column(frame, [c for c in columns.columns if c not in time_like], numeric)
    )
    covariates = list(map(find, as_list(covariate)))
    choices = [column for column in numeric if column not in (series, *keys, *covariates)]
    targets = (
        choices
        if as_list(target) == ["all"]
        else list(map(find, as_list(target))) or [_usual_target(choices, columns)]
    )
    wanted = [frame[column] for column in targets + covariates]
    mark = decimal or decimal_mark(wanted, [sample[column] for column in numeric], separator, name)
    values = np.array([parse_numbers(cells, mark, frame[LINE], name).to_numpy() for cells in wanted])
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
    names, owners = _owners(frame[used], series, name) if series else ([""], np.zeros(len(used), int))
    _note_disorder(times[used], owners, frame[LINE].to_numpy()[used], name)
    calendar = Calendar.of(times[used], name)
    numbers = calendar.place(times[used])
    grid, repeats = _on_grid(values[:, used], owners, numbers - numbers.min(), name)
    return Series(
        name,
        time,
        series,
        names,
        targets,
        covariates,
        grid,
        calendar,
        int(numbers.min()),
        stamps.is_utc,
        len(used) - repeats,
        repeats,
    )


def _stamped_rows(frame: pl.DataFrame, time: str, numeric: list[str], name: str) -> pl.DataFrame:
    """A row with no stamp and no number is a note, or the header of a file that was joined on."""
    odd = frame.filter(pl.col("\ntime").is_null())
    has_value = pl.select(
        pl.any_horizontal(False, *(are_numbers(odd[column]) for column in numeric))
    ).to_series()
    if len(odd) == len(frame) or has_value.any():
        row = odd.row(int(has_value.arg_max() or 0), named=True)
        raise PadlessError(
            f"{name}, line {row[LINE]}: {row[time]!r:.40} in {time!r} is not a date or time. Write it "
            "like 2024-01-31 or 2024-01-31 16:00, remove that row, or name another column with --time."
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


def _owners(frame: pl.DataFrame, column: str, name: str) -> tuple[list[str], np.ndarray]:
    """The names of the series, and which one each row belongs to."""
    labels = frame[column].str.strip_chars()
    if 0 < (labels == "").sum() < len(labels):
        line = frame[LINE].filter(labels == "")[0]
        raise PadlessError(f"{name}, line {line}: {column!r} is empty. Name the series on every row.")
    spellings = labels.value_counts(name=LINE).sort(LINE, column)[column]
    keys = {one: unicodedata.normalize("NFKC", one).casefold().rstrip(".") for one in spellings}
    commonest = {key: one for one, key in keys.items()}
    if len(commonest) < len(keys):
        # "North" and "north" are one series, unless each has its own value for some time.
        merged, times = labels.replace({one: commonest[key] for one, key in keys.items()}), frame["\ntime"]
        if pl.DataFrame([merged, times]).n_unique() == pl.DataFrame([labels, times]).n_unique():
            labels = merged
    return labels.unique().sort().to_list(), labels.rank("dense").to_numpy().astype(int) - 1


def _note_disorder(times: np.ndarray, owners: np.ndarray, lines: np.ndarray, name: str) -> None:
    """A spreadsheet swaps day and month wherever both are 12 or less, which only the order gives away."""
    order = np.argsort(owners, kind="stable")
    goes_back = (np.diff(times[order]) < 0) & (np.diff(owners[order]) == 0)
    if goes_back.any():
        notify(
            f"{name}: {goes_back.sum():,} row(s) are out of order, such as line "
            f"{lines[order][1:][goes_back][0]}, and were sorted. Check that their dates are right."
        )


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
    if shape[2] > 10 * len(distinct(steps)):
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
