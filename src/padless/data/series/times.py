"""Which columns of a frame tell the time, and each row's stamp from them."""

import re

import numpy as np
import polars as pl

from padless.data.series.frames import LINE, TIME_NAME
from padless.data.series.numbers import stacked
from padless.data.series.sources import STEP
from padless.data.series.stamps import TIME, Stamps, parse_stamps
from padless.data.tables.rows import plain_name
from padless.errors import PadlessError

COUNT_NAME = re.compile(
    "t|steps?|index|idx|tick|(hour|day|week|month|quarter|period)s?(no|num|number|index)?"
)
ROUNDED_EPOCH = r"^\s*\d[.,]\d{1,6}[eE]\+?(09|9|1\d)\s*$"
DOTTED_DATE = r"^\s*\d{1,4}\.\d\d?\.\d"
# What may follow a year in columns of its own, and what joins each on.
FINER_THAN_A_YEAR = [{"month": "-", "day": "-"}, {"month": "-"}, {"week": "-w"}, {"quarter": "-q"}]
ROWS_SAMPLED = 300


def find_time_column(
    frame: pl.DataFrame, named: str | None, numeric: list[str], name: str
) -> tuple[str, list[str]]:
    """The column to use, and all that hold times. Written dates come first: epochs are wrong more often."""
    sample = frame.head(ROWS_SAMPLED).drop(LINE)
    called = [column for column in sample.columns if column == named or TIME_NAME.search(plain_name(column))]
    written: list[str] = []
    counted: list[str] = []
    erratic: list[str] = []  # such as a `response_time` whose values look like years
    has_digits, is_dotted = _shares(sample, r"\d"), _shares(sample, DOTTED_DATE)
    for column in sample.columns:
        is_number, is_called = column in numeric and is_dotted[column] < 0.8, column in called
        may_be_epochs = is_number and sample.columns[0] != STEP and _may_be_epochs(sample[column])
        may_be_stamps = has_digits[column] >= 0.8 and (is_called or may_be_epochs or not is_number)
        if not may_be_stamps or not _holds_stamps(sample[column], is_called):
            continue
        counts = _counts(sample[column]).drop_nulls().to_numpy()
        if not is_number:
            written.append(column)
        elif len(counts) > 1 and np.ptp(counts) and not _runs_one_way(counts, 0.8):
            erratic.append(column)
        else:
            counted.append(column)
    time = named or next(iter(written + counted), None) or _count_column(frame, called)
    if not (time := time or next(iter(erratic), None)):
        raise PadlessError(
            f"{name} has no column of dates or times. Add one, or name it with --time. "
            f"Its columns are: {', '.join(sample.columns)}."
        )
    return time, [time, *written, *counted, *_finer_parts(frame, time)]


def read_stamps(frame: pl.DataFrame, time: str, order: str | None, usual: str | None, name: str) -> Stamps:
    cells, head = frame[time], frame[time].head(ROWS_SAMPLED)
    if head.str.contains(ROUNDED_EPOCH).sum() > len(head) / 2:
        raise PadlessError(
            f"{name}, line {frame[LINE][0]}: a spreadsheet has rounded the stamps in {time!r}, to "
            f"{cells[0]!r:.40}. Use the file as it was before, or name another column with --time."
        )
    for column, joint in _finer_parts(frame, time).items():
        part = frame[column].str.strip_chars().str.replace(r"^[QqWw](\d)", "$1")
        cells = cells.str.strip_chars() + joint + part
    stamps, counts = parse_stamps(cells, name, order=order, usual=usual), _counts(cells)
    are_dates = time != STEP and stamps.times.count() >= 0.95 * counts.count()
    if counts.count() >= 0.8 * len(cells) and not are_dates:
        return Stamps(counts, are_counts=True)
    return stamps


def _shares(frame: pl.DataFrame, pattern: str) -> dict[str, float]:
    """Of each column's cells, how many match."""
    matches = stacked(frame).str.contains(pattern).to_numpy().reshape(frame.width, len(frame))
    return dict(zip(frame.columns, matches.mean(1).tolist(), strict=True))


def _holds_stamps(cells: pl.Series, is_named: bool) -> bool:
    readings = (parse_stamps(cells, "", order=order, is_named=is_named) for order in ("dmy", "mdy", "ymd"))
    return any(reading.times.count() >= 0.8 * len(cells) for reading in readings)


def _may_be_epochs(cells: pl.Series) -> bool:
    """Large numbers that run one way, and mostly by the same few steps."""
    numbers = cells.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    if len(numbers) < 3 or numbers.min() < 1e5 or not _runs_one_way(numbers, 0.95):
        return False
    steps = np.diff(numbers)
    return len(np.unique(steps)) < max(len(steps) / 4, 3) or np.ptp(steps) < 0.1 * abs(np.median(steps))


def _runs_one_way(numbers: np.ndarray, share: float) -> bool:
    steps = np.diff(numbers)
    return bool(steps.any() and max(np.mean(steps >= 0), np.mean(steps <= 0)) >= share)


def _counts(cells: pl.Series) -> pl.Series:
    return cells.str.extract(r"^\s*(-?[0-9]{1,8})(?:\.0+)?\s*$").cast(pl.Int64)


def _count_column(frame: pl.DataFrame, called: list[str]) -> str | None:
    """One that numbers the steps. Failing that, one that will be refused for what it holds, with its line."""
    named = [
        one for one in frame.drop(LINE).columns if one in called or COUNT_NAME.fullmatch(plain_name(one))
    ]
    counts = {column: _counts(frame[column]).drop_nulls().to_numpy() for column in named}
    whole = [column for column in named if len(counts[column]) >= 0.8 * len(frame)]
    running = [column for column in whole if _runs_one_way(counts[column], 0.8)]
    return next(iter(running + [column for column in named if column not in whole]), None)


def _finer_parts(frame: pl.DataFrame, time: str) -> dict[str, str]:
    """The columns that go on where `time` stops, such as a year's month or a day's hour, and their joints."""
    stamps, others, parts = frame[time].head(50), frame.head(50).drop(LINE, time), {}
    columns = {plain_name(column): column for column in others.columns}
    if stamps.str.contains(r"^\s*\d{4}\s*$").all():
        joints = next((one for one in FINER_THAN_A_YEAR if one.keys() <= columns.keys()), {})
        parts = {columns[part]: joint for part, joint in joints.items()}
        if "day" not in joints:
            return parts
    if not columns or stamps.str.contains(":|^\\s*\\d{1,3}\\s*$").any():
        return parts
    are_clocks, have_colons = _shares(others, rf"(?i)^\s*{TIME}\s*$"), _shares(others, ":")
    for column in others.columns:
        if are_clocks[column] == have_colons[column] == 1:
            return parts | {column: " "}
    hour = columns.get("hour") or columns.get("hr")
    if hour and others[hour].str.contains(r"^\s*\d\d?\s*$").all():
        return parts | {hour: " "}
    return parts
