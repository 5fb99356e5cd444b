"""A column of dates and times, however spelled, as microseconds since 1970."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from padless.core.errors import PadlessError

SECOND, DAY = 10**6, 86_400 * 10**6
MONTHS = {
    name: n
    for n, name in enumerate(
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"], 1
    )
}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_NAME, _DAY, _YEAR = (
    r"(?P<name>[a-z]{3})[a-z]*\.?",
    r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?",
    r"(?P<year>\d{4}|\d\d)",
)
DATES = [
    r"(?P<year>\d{4})[-/.年](?P<month>\d{1,2})[-/.月](?P<day>\d{1,2})日?",
    r"(?P<first>\d{1,2})[-/.](?P<second>\d{1,2})[-/.]" + _YEAR,
    rf"{_DAY}[- /]?{_NAME}[- /,]*{_YEAR}",
    rf"{_NAME}[- /]{_DAY}[- /,]+{_YEAR}",
    r"(?P<year>(?:1[89]|2[01])\d\d)(?P<month>0\d|1[012])(?P<day>[0-3]\d)",
    r"(?P<year>\d{4})[-/m年](?P<month>\d{1,2})月?",
    r"(?P<year>(?:19|20)\d\d)(?P<month>0\d|1[012])",
    rf"(?P<year>\d{{4}})[- ]{_NAME}(?:[- ]{_DAY})?",
    r"(?P<month>\d{1,2})/(?P<year>\d{4})",
    rf"{_NAME}[- ](?P<year>\d{{4}})",
    r"(?P<name>[a-z]{3})-(?P<year>\d\d)",
    r"(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])",
    r"q(?P<quarter>[1-4])[- ](?P<year>\d{4})",
]
TIME = (
    r"(?P<hour>\d{1,2})(?::?(?P<minute>\d\d)(?::?(?P<seconds>\d\d(?:\.\d+)?))?)?[- ]?(?P<half>[ap]m)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
COMPACT = r"^((?:19|20)\d{6})((?:\d\d){1,3})$"  # 2024013116, which is no epoch
SHORT_YEAR_FIRST = r"^(\d\d)[-/.](\d\d?)[-/.](\d\d?)\b"
ISO = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d:[0-5]\dZ?)?$"
FIELDS = [
    "year",
    "month",
    "day",
    "name",
    "first",
    "second",
    "quarter",
    "hour",
    "minute",
    "seconds",
    "half",
    "utc",
    "sign",
    "hours",
    "minutes",
]


@dataclass
class Stamps:
    times: pl.Series  # null where a cell is no stamp
    is_utc: bool


def parse_stamps(cells: pl.Series, order: str | None, is_named: bool, where: str) -> Stamps:
    """`order` is "dmy", "mdy" or "ymd". Small numbers are times only in a column that `is_named` so."""
    if plain := _all_plain(cells, is_named):
        return plain
    text = cells.str.strip_chars().str.to_lowercase().str.replace_all(r"\s+", " ")
    if order == "ymd":
        text, order = text.str.replace(SHORT_YEAR_FIRST, "$3-$2-$1"), "dmy"
    written, counted = _written(text.str.replace(COMPACT, "$1 $2"), order, where), _counted(text, is_named)
    if written.times.count() >= counted.times.count():
        return Stamps(written.times.fill_null(counted.times), written.is_utc)
    return Stamps(counted.times.fill_null(written.times), counted.is_utc)


def _all_plain(cells: pl.Series, is_named: bool) -> Stamps | None:
    """A short cut for a column that is wholly in ISO form, or wholly epochs."""
    found = None
    if cells.str.contains(ISO).all():
        form = "%Y-%m-%d" + re.sub(r"[\d:]+", "%H:%M:%S", cells[0][10:])
        times = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.epoch("us")
        found = Stamps(times, form.endswith("Z") and bool((times % DAY != 0).any()))
    elif cells.str.contains(r"^1[0-8]\d{8,}$").all():
        found = _counted(cells, is_named)
    return found if found and not found.times.null_count() else None


def _counted(text: pl.Series, is_named: bool) -> Stamps:
    """Epochs, each in the unit that puts it after 1973; or bare years, or a spreadsheet's day numbers."""
    number = pl.lit(text.cast(pl.Float64, strict=False))
    times: Any = pl.when(number.is_between(1e8, 5e9)).then(number * SECOND)
    for unit in 1e3, 1e6, 1e9:
        times = times.when(number.is_between(1e8 * unit, 5e9 * unit)).then(number * (SECOND / unit))
    if is_named:
        is_year = number.is_between(1500, 2200) & (number == number.round())
        year = pl.datetime(pl.when(is_year).then(number).cast(pl.Int32), 1, 1).dt.epoch("us")
        times = times.when(is_year).then(year)
        times = times.when(number.is_between(15_000, 80_000)).then(
            ((number - 25_569) * 86_400).round() * SECOND
        )
    found = pl.select(times.round().cast(pl.Int64)).to_series()
    return Stamps(found, bool(pl.select((number >= 1e8).any()).item()))


def _written(text: pl.Series, order: str | None, where: str) -> Stamps:
    parts, left = [], pl.DataFrame({"text": text}).with_row_index()
    for date in DATES:
        found = left["text"].str.extract_groups(rf"^{_WEEKDAY}{date}(?:(?:t|,? ){TIME})?$").struct.unnest()
        fits = found["year"].is_not_null()
        absent = {name: pl.lit(None, pl.String) for name in FIELDS if name not in found.columns}
        parts.append(found.with_columns(left["index"], **absent).select("index", *FIELDS).filter(fits))
        if not len(left := left.filter(~fits)):
            break
    fields = pl.concat(parts)

    def whole(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64)

    day, month = ("first", "second") if _day_comes_first(fields, text, order, where) else ("second", "first")
    years, pivot = set(fields["year"].unique().cast(pl.Int64)), 69
    while {pivot, pivot - 1} <= years:  # 68 next to 69 is 1968, not 2068
        pivot -= 1
    year = whole("year") + pl.when(whole("year") < pivot).then(2000).when(whole("year") < 100).then(
        1900
    ).otherwise(0)
    named = pl.col("name").replace_strict(MONTHS, default=None, return_dtype=pl.Int64)
    spelled = pl.format(
        "{}-{}-{}",
        year,
        pl.coalesce(whole("month"), whole(month), named, 3 * whole("quarter") - 2),
        pl.coalesce(whole("day"), whole(day), 1),
    )
    hour = (
        pl.when(pl.col("half").is_null())
        .then(whole("hour"))
        .otherwise(whole("hour") % 12 + 12 * (pl.col("half") == "pm"))
    )
    minutes = pl.when((hour.fill_null(0) <= 24) & (whole("minute").fill_null(0) < 60)).then(
        60 * hour.fill_null(0) + whole("minute").fill_null(0)
    )
    clock = 60 * SECOND * minutes + (pl.col("seconds").cast(pl.Float64).fill_null(0) * SECOND).cast(pl.Int64)
    ahead = (60 * whole("hours") + whole("minutes").fill_null(0)) * pl.when(pl.col("sign") == "-").then(
        -1
    ).otherwise(1)
    # Days stamped at local midnight are days, whatever summer time does to their offset.
    has_clock = fields.select((clock != 0).any()).item()
    times = (
        spelled.str.to_date("%Y-%m-%d", strict=False).dt.epoch("us")
        + clock
        - ahead.fill_null(0) * (60 * SECOND * has_clock)
    )
    in_place = pl.Series(dtype=pl.Int64).extend_constant(None, len(text))
    in_place.scatter(fields["index"], fields.select(times).to_series())
    return Stamps(in_place, bool(has_clock and (fields["utc"].count() or fields["sign"].count())))


def _day_comes_first(fields: pl.DataFrame, text: pl.Series, order: str | None, where: str) -> bool:
    first, second = (fields[name].drop_nulls().cast(pl.Int64) for name in ("first", "second"))
    if order is not None or not len(first):
        return order == "dmy"
    numeric = fields.drop_nulls("first")
    last = numeric["year"].cast(pl.Int64)
    if last.is_between(1, 31).all() and _changes(last) > _changes(first) + _changes(second):
        raise PadlessError(
            f"{where}: does the year come first in {text[numeric['index'][0]]!r}? "
            "Say so with --date-order ymd, or give dmy or mdy."
        )
    if (first == second).all():
        return False
    if (first > 12).any() or (second > 12).any():
        return (first > 12).sum() > (second > 12).sum()
    example = text[numeric.filter(first != second)["index"][0]]
    raise PadlessError(
        f"{where}: no date shows whether the day or the month comes first in {example!r}. "
        "Say which with --date-order dmy or --date-order mdy."
    )


def _changes(column: pl.Series) -> int:
    return len(column.rle()) - 1
