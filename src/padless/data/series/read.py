"""From a user's table to a `Series`: each column is given its role, and each row its place."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from padless.data.series import across
from padless.data.series.calendar import Calendar, offset_in
from padless.data.series.frames import LINE, read_frame
from padless.data.series.grid import Rows, steps_of
from padless.data.series.keys import STAMP, find_keys, owners_of, series_names
from padless.data.series.numbers import (
    are_numbers,
    decimal_mark,
    numeric_columns,
    only,
    parse_numbers,
    sample_of,
    stacked,
)
from padless.data.series.series import Reading, Series
from padless.data.series.sources import as_tables
from padless.data.series.stamps import Stamps
from padless.data.series.targets import measurements, usual_target
from padless.data.series.times import find_time_column, read_stamps
from padless.data.tables.rows import Table, plain_name
from padless.data.texts.columns import Columns, as_list
from padless.errors import PadlessError, notify
from padless.host.forks import claim_thread_pool
from padless.model.settings import check_choice

OPTIONS = "target", "time", "series", "covariate", "date_order", "decimal", "repeats"


@dataclass
class Precedent:
    """What a model knows of its own data. It settles whatever the options and the table leave open."""

    reading: Reading = field(default_factory=Reading)
    targets: Sequence[str] = ()
    covariates: Sequence[str] = ()
    calendar: Calendar | None = None


def read_series(
    source: object,
    *,
    target: Columns = None,
    time: str | None = None,
    series: Columns = None,
    covariate: Columns = None,
    date_order: str | None = None,
    decimal: str | None = None,
    repeats: str | None = None,
    encoding: str | None = None,
    precedent: Precedent | None = None,
) -> Series:
    """`source` is a file, a data frame, an array, or a list of files that continue each other."""
    claim_thread_pool("Polars")
    if isinstance(source, Series):
        return source
    check_choice("date_order", date_order or "dmy", Literal["dmy", "mdy", "ymd"])
    check_choice("decimal", decimal or ".", Literal[".", ","])
    check_choice("repeats", repeats or "last", Literal["sum", "mean", "last"])
    precedent = precedent or Precedent()
    before, named_targets = precedent.reading, as_list(target) or list(precedent.targets)

    value_name = named_targets[0] if named_targets not in ([], ["all"]) else across.VALUE
    name, frame, separator = read_frame(as_tables(source, value_name), encoding)
    frame, turned_keys = across.turn(frame) or (frame, None)
    columns = Table(name, frame.drop(LINE).columns, [], iter([]))
    sample = sample_of(frame.drop(LINE))
    numeric = numeric_columns(sample)

    named_time = (
        _find(columns, [time])
        if time
        else _if_present(columns, [before.time if turned_keys is None else across.TIME])
    )
    time, time_like = find_time_column(frame, next(iter(named_time), None), numeric, name)
    numeric = [column for column in numeric if column not in time_like]
    stamps = read_stamps(frame, time, date_order, before.date_order, name)
    frame = _stamped_rows(frame.with_columns(stamps.times.alias(STAMP)), time, numeric, name)

    covariates = _find(columns, as_list(covariate) or precedent.covariates)
    targets = [] if named_targets == ["all"] else _find(columns, named_targets)
    taken = {*time_like, *targets, *covariates}
    keys = _find(columns, as_list(series)) or _if_present(columns, before.keys) or turned_keys
    if keys is None:
        keys = find_keys(frame, [column for column in columns.columns if column not in taken], numeric)
    if not targets:
        choices = measurements(frame, [column for column in numeric if column not in {*taken, *keys}])
        if turned_keys is not None:
            choices = [across.VALUE]
        targets = choices if named_targets and choices else [usual_target(choices, columns)]
    _check_one_role_each([time, *keys, *targets, *covariates])

    wanted = only(frame, targets + covariates)
    decimal = decimal or decimal_mark(wanted, only(sample, numeric), separator, before.decimal, name)
    values = _values(wanted, decimal or ".", frame[LINE], columns)

    used = _oldest_first(frame[STAMP].to_numpy(), ~np.isnan(values[: len(targets)]).all(0))
    names, owners = owners_of(series_names(frame[used], keys, name))
    _note_empty_series(frame, used, keys, name)
    times = frame[STAMP].to_numpy()[used]
    calendar = _calendar(times, stamps, precedent.calendar, name)
    steps, first_number, extra_times = steps_of(times, calendar)
    spare = [column for column in columns.columns if column not in {*taken, *keys, *targets}]
    repeats = repeats or before.repeats
    grid, repeated = Rows(name, frame[used], keys, spare, values[:, used], owners, steps).on_grid(repeats)
    is_local = stamps.offset != 0 and offset_in(calendar.zone, times.max(keepdims=True))[0] == stamps.offset
    return Series(
        name=name,
        series=names,
        targets=targets,
        covariates=covariates,
        values=grid,
        calendar=calendar,
        first_number=first_number,
        extra_times=extra_times,
        is_utc=stamps.is_utc,
        shown_zone=calendar.zone if is_local else None,
        reading=Reading(time=time, keys=keys, date_order=stamps.order, decimal=decimal, repeats=repeats),
        time_columns=time_like,
        rows=len(used) - repeated,
        repeats=repeated,
    )


def _find(columns: Table, names: Sequence[str]) -> list[str]:
    exact = set(columns.columns)
    found = (name if name in exact else columns.columns[columns.find(str(name))] for name in names)
    return list(dict.fromkeys(found))


def _if_present(columns: Table, names: Sequence[str]) -> list[str]:
    """A model's columns of times or series, if this table has them."""
    present = set(map(plain_name, columns.columns))
    return _find(columns, names) if all(name and plain_name(name) in present for name in names) else []


def _check_one_role_each(columns: list[str]) -> None:
    if len(set(columns)) < len(columns):
        twice = next(column for column in columns if columns.count(column) > 1)
        raise PadlessError(f"{twice!r} can be only one of --time, --series, --target and --covariate")


def _stamped_rows(frame: pl.DataFrame, time: str, numeric: list[str], name: str) -> pl.DataFrame:
    """A row with no stamp and no number is a note, or the header of a file that was joined on."""
    odd = frame.filter(pl.col(STAMP).is_null())
    has_value = are_numbers(stacked(only(odd, numeric))).to_numpy().reshape(len(numeric), len(odd)).any(0)
    if len(odd) == len(frame) or has_value.any():
        row = odd.row(int(has_value.argmax()), named=True)
        raise PadlessError(
            f"{name}, line {row[LINE]}: {row[time]!r:.40} in {time!r} is not a date or time. Write it "
            "like 2024-01-31 or 2024-01-31 16:00, remove that row, or name another column with --time."
        )
    return frame.drop_nulls(STAMP)


def _values(wanted: pl.DataFrame, decimal: str, lines: pl.Series, columns: Table) -> np.ndarray:
    values = parse_numbers(wanted, decimal, lines, columns.name)
    if (is_empty := np.isnan(values).all(1)).any():
        raise PadlessError(
            f"{columns.name}: the column {wanted.columns[is_empty.argmax()]!r} is empty. "
            f"Name another with --target. {columns.listing()}"
        )
    return values


def _oldest_first(times: np.ndarray, has_value: np.ndarray) -> np.ndarray:
    """The rows that have a value. A file that runs newest first is read from its end."""
    used = np.flatnonzero(has_value)
    return used if times[used[-1]] >= times[used[0]] else used[::-1].copy()


def _note_empty_series(frame: pl.DataFrame, used: np.ndarray, keys: list[str], name: str) -> None:
    if keys and len(used) < len(frame):
        empty = set(frame[keys].unique().rows()) - set(frame[keys][used].unique().rows())
        if names := sorted(" / ".join(cells) for cells in empty if any(cells)):
            notify(f"{name}: left out {len(names):,} series with no values: {', '.join(names):.200}")


def _calendar(times: np.ndarray, stamps: Stamps, usual: Calendar | None, name: str) -> Calendar:
    """A few fresh rows may not show which days and hours are closed, so the model's calendar says."""
    own = Calendar.of(times, stamps, name)
    if usual is None or (usual.zone and not stamps.is_utc):
        return own
    knows_more = str(usual) != str(own) or (usual.zone and not own.zone)
    return usual if knows_more and usual.suits(own, times) else own
