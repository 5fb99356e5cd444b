"""Which columns of a frame tell the time, and each row's stamp from them."""

from itertools import takewhile

import polars as pl

from padless.core.errors import PadlessError
from padless.data.rows import plain_name
from padless.data.series.frames import LINE, TIME_NAME
from padless.data.series.numbers import is_numeric
from padless.data.series.stamps import TIME, Stamps, parse_stamps

ROUNDED_EPOCH = r"^\s*\d[.,]\d{1,6}[eE]\+?(09|9|1\d)\s*$"


def find_time_column(frame: pl.DataFrame, named: str | None, name: str) -> tuple[str, list[str]]:
    """The column to use, and all that hold times. Written dates come first: epochs are wrong more often."""
    written, counted, sample, columns = [], [], frame.head(300), frame.columns[:-1]
    called = [column for column in columns if column == named or TIME_NAME.search(plain_name(column))]
    for column in columns:
        readings = (parse_stamps(sample[column], order, column in called, name) for order in ("dmy", "mdy"))
        times = max((reading.times.drop_nulls() for reading in readings), key=len)
        if len(times) >= 0.8 * len(sample):
            steps = times.diff().drop_nulls()
            runs_one_way = (
                max((steps >= 0).sum(), (steps <= 0).sum()) >= 0.95 * len(steps) and steps.abs().sum()
            )
            if not is_numeric(sample[column]):
                written.append(column)
            elif column in called or (
                runs_one_way and (column == columns[0] or steps.n_unique() < len(steps) / 4)
            ):
                counted.append(column)
    # One that is only called so will be refused for what it holds, with its line.
    if not (time := named or next(iter(written + counted + called), None)):
        raise PadlessError(
            f"{name} has no column of dates or times. Add one, or name it with --time. "
            f"Its columns are: {', '.join(columns)}."
        )
    return time, [time, *written, *counted, *_finer_parts(frame, time).values()]


def read_stamps(frame: pl.DataFrame, time: str, order: str | None, name: str) -> Stamps:
    cells = frame[time]
    if cells.head(300).str.contains(ROUNDED_EPOCH).sum() > min(len(cells), 300) / 2:
        raise PadlessError(
            f"{name}, line {frame[LINE][0]}: a spreadsheet has rounded the stamps in {time!r}, to "
            f"{cells[0]!r:.40}. Use the file as it was before, or name another column with --time."
        )
    for part, column in _finer_parts(frame, time).items():
        cells = cells.str.strip_chars() + (" " if part == "hour" else "-") + frame[column].str.strip_chars()
    return parse_stamps(cells, order, True, name)


def _finer_parts(frame: pl.DataFrame, time: str) -> dict[str, str]:
    """The columns that go on where `time` stops: a year's month and day, and a day's hour or time."""
    head, parts = frame.head(50).drop(LINE), {}
    columns = {plain_name(column): column for column in head.columns if column != time}
    if head[time].str.contains(r"^\s*\d{4}\s*$").all():
        parts = {part: columns[part] for part in takewhile(columns.__contains__, ("month", "day"))}
        if "day" not in parts:
            return parts
    if head[time].str.contains(":").any():
        return parts
    for column in columns.values():
        cells = head[column].str.strip_chars().str.to_lowercase()
        if (cells.str.contains(f"^{TIME}$") & cells.str.contains(":")).all():
            return parts | {"hour": column}
    if hour := columns.get("hour") or columns.get("hr"):
        parts |= {"hour": hour} if head[hour].str.contains(r"^\s*\d\d?\s*$").all() else {}
    return parts
