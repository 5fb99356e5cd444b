"""A column of dates and times, however spelled, as microseconds since 1970."""

import re
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from padless.errors import PadlessError

SECOND, DAY = 10**6, 86_400 * 10**6
MONTH_NAMES = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
MONTHS = {name: number for number, name in enumerate(MONTH_NAMES, 1)}
# Hours ahead of UTC. No library has these, because some abbreviations stand for several zones.
ZONES = {"z": 0.0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1}
ZONES |= {"cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3, "jst": 9, "kst": 9}
ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
ZONES |= {"ast": -4, "adt": -3, "akst": -9, "akdt": -8, "hst": -10}
ZONES |= {"acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
SHARED_ZONES = "ast", "bst", "cst"  # which only their summer or winter twin pins down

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
    r"(?P<month>\d{1,2})[-/](?P<year>\d{4})",
    rf"{_NAME}[- ](?P<year>\d{{4}})",
    rf"{_NAME}(?:-| ?'| )(?P<year>\d\d)",
    r"(?P<year>\d{4})[- ]?w(?P<week>\d\d?)(?:-?(?P<day>[1-7]))?",
    r"w(?P<week>\d\d?)[- ](?P<year>\d{4})",
    r"(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])",
    r"q(?P<quarter>[1-4])[- ](?P<year>\d{4})",
]
TIME = (
    r"(?P<hour>\d{1,2})(?::?(?P<minute>\d\d)(?::?(?P<seconds>\d\d(?:\.\d+)?))?)?[- ]?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|msk|[a-z]{1,4}t|[a-z]+/[a-z_/]+)?"
    r"(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
RESPELLINGS = {
    r"^((?:19|20)\d{6})((?:\d\d){1,3})$": "$1 $2",  # 2024013116, which is no epoch
    r"^(.* \d\d?) (\d\d:\d\d:\d\d.*) (\d{4})$": "$1 $3 $2",  # Wed Jan 31 16:00:00 EST 2024
    r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$": "$1",  # a week, from its first day to its last
    r"^(\d+[-/.]\d+[-/.]\d+) (utc|[a-z]{2,3}t)$": "$1",  # a day is a day in any zone
}
SHORT_YEAR_FIRST = r"^(\d\d)[-/.](\d\d?)[-/.](\d\d?)\b"
ISO = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d:[0-5]\dZ?)?$"
FIELDS = sorted({name for pattern in (*DATES, TIME) for name in re.compile(pattern).groupindex})


@dataclass
class Stamps:
    times: pl.Series  # null where a cell is no stamp
    is_utc: bool = False
    offset: int = 0  # how far the clock of the newest stamp was ahead of UTC
    order: str | None = None  # of day, month and year, where that had to be settled
    are_counts: bool = False  # whole numbers, which are no dates


def parse_stamps(
    cells: pl.Series, where: str, *, order: str | None = None, usual: str | None = None, is_named: bool = True
) -> Stamps:
    """`order` is "dmy", "mdy" or "ymd". The `usual` order holds unless the dates show another.

    Years and a spreadsheet's day numbers are times only in a column that `is_named` as one of times.
    """
    if plain := _all_plain(cells, is_named):
        return plain
    text = cells.str.strip_chars().str.to_lowercase().str.replace_all(r"\s+", " ")
    written, counted = _written(text, order, usual, where), _counted(text, is_named)
    most, rest = (written, counted) if written.times.count() >= counted.times.count() else (counted, written)
    return replace(most, times=most.times.fill_null(rest.times))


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
    readings: list[pl.Expr] = [
        pl.when(number.is_between(1e8 * unit, 5e9 * unit)).then(number * (SECOND / unit))
        for unit in (1, 1e3, 1e6, 1e9)
    ]
    if is_named:
        is_year = number.is_between(1500, 2200) & (number == number.round())
        year = pl.datetime(pl.when(is_year).then(number).cast(pl.Int32), 1, 1).dt.epoch("us")
        day = pl.when(number.is_between(15_000, 80_000)).then(((number - 25_569) * 86_400).round() * SECOND)
        readings += [year, day]
    found = pl.select(pl.coalesce(readings).round().cast(pl.Int64)).to_series()
    return Stamps(found, bool(pl.select((number >= 1e8).any()).item()))


def _written(text: pl.Series, order: str | None, usual: str | None, where: str) -> Stamps:
    for pattern, respelling in RESPELLINGS.items():
        text = text.str.replace(pattern, respelling)
    fields = _fields(text)
    order = order or _order_shown(fields.drop_nulls("first"), text, usual, where)
    if order == "ymd":
        fields = _fields(text.str.replace(SHORT_YEAR_FIRST, "$3-$2-$1"))
    found = fields.select(day=_day(fields, order), clock=_clock(), offset=_offset(fields))
    # Days stamped at local midnight are days, whatever summer time does to their offset.
    is_utc = bool((found["clock"] != 0).any() and found["offset"].count())
    times, offset = found["day"] + found["clock"], 0
    if is_utc:
        offsets = found["offset"].zip_with(fields["zone"].is_not_null(), found["offset"].fill_null(0))
        times -= offsets
        offset = offsets[times.arg_max() or 0] or 0
    in_place = pl.Series(dtype=pl.Int64).extend_constant(None, len(text))
    return Stamps(in_place.scatter(fields["index"], times), is_utc, offset, order)


def _fields(text: pl.Series) -> pl.DataFrame:
    """A row for each cell that is a stamp, with its `index` among the cells."""
    parts, left = [], pl.DataFrame({"text": text}).with_row_index()
    for pattern in DATES:
        stamp = rf"^{_WEEKDAY}{pattern}(?:(?:t|,? ){TIME})?$"
        found = left["text"].str.extract_groups(stamp).struct.unnest()
        fits = found["year"].is_not_null()
        absent = {name: pl.lit(None, pl.String) for name in FIELDS if name not in found.columns}
        parts.append(found.with_columns(left["index"], **absent).select("index", *FIELDS).filter(fits))
        if not len(left := left.filter(~fits)):
            break
    return pl.concat(parts)


def _whole(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _day(fields: pl.DataFrame, order: str | None) -> pl.Expr:
    day, month = ("second", "first") if order == "mdy" else ("first", "second")
    short = fields.select(_whole("year").filter(_whole("year") < 100).unique().sort()).to_series()
    first = _first_year(short.to_list())
    year = (
        pl.when(_whole("year") < 100).then(first + (_whole("year") - first) % 100).otherwise(_whole("year"))
    )
    named = pl.col("name").replace_strict(MONTHS, default=None, return_dtype=pl.Int64)
    in_month = pl.format(
        "{}-{}-{}",
        year,
        pl.coalesce(_whole("month"), _whole(month), named, 3 * _whole("quarter") - 2),
        pl.coalesce(_whole("day"), _whole(day), 1),
    )
    in_week = pl.format("{}-{}-{}", year, _whole("week"), _whole("day").fill_null(1))
    return pl.coalesce(
        in_month.str.to_date("%Y-%m-%d", strict=False), in_week.str.to_date("%G-%V-%u", strict=False)
    ).dt.epoch("us")


def _first_year(short: list[int]) -> int:
    """Two-digit years make the shortest run that they can, and a history lies in the past."""
    if not short:
        return 2000
    last, first = max(
        zip(short, short[1:] + short[:1], strict=True), key=lambda ends: (ends[1] - ends[0]) % 100
    )
    is_recent = first <= last <= date.today().year + 1 - 2000  # next year's rows may be there already
    return first + (2000 if is_recent else 1900)


def _clock() -> pl.Expr:
    """The time of day. It is null where there is no such time."""
    on_a_dial = _whole("hour") % 12 + pl.when(pl.col("half") == "pm").then(12).otherwise(0)
    hour = pl.when(pl.col("half").is_null()).then(_whole("hour")).otherwise(on_a_dial).fill_null(0)
    minute, seconds = _whole("minute").fill_null(0), pl.col("seconds").cast(pl.Float64).fill_null(0)
    clock = (60 * hour + minute) * 60 * SECOND + (seconds * SECOND).cast(pl.Int64)
    return pl.when((hour <= 24) & (minute < 60)).then(clock)


def _offset(fields: pl.DataFrame) -> pl.Expr:
    """Null if none is known. Stamps that are all in one unknown zone stay on its clock."""
    names = fields["zone"].drop_nulls().unique().to_list()
    is_unsure = len(names) == 1 and names[0] in SHARED_ZONES
    minutes = {name: round(60 * hours) for name, hours in ZONES.items() if not is_unsure or not hours}
    named = pl.col("zone").replace_strict(minutes, default=None, return_dtype=pl.Int64)
    size = 60 * _whole("hours") + _whole("minutes").fill_null(0)
    return pl.coalesce(pl.when(pl.col("sign") == "-").then(-size).otherwise(size), named) * 60 * SECOND


def _order_shown(fields: pl.DataFrame, text: pl.Series, usual: str | None, where: str) -> str | None:
    """`fields` are those of the dates that are written as three numbers, with the year perhaps last."""
    if not len(fields):
        return None
    first, second, last = (fields[name].cast(pl.Int64) for name in ("first", "second", "year"))
    if last.is_between(1, 31).all():
        if usual == "ymd":
            return usual
        if not usual and _changes(last) > _changes(first) + _changes(second):
            raise PadlessError(
                f"{where}: does the year come first in {text[fields['index'][0]]!r}? "
                "Say so with --date-order ymd, or give dmy or mdy."
            )
    if (first > 12).any() or (second > 12).any():
        return "dmy" if (first > 12).sum() > (second > 12).sum() else "mdy"
    if usual in ("dmy", "mdy"):
        return usual
    if (first == second).all():
        return None
    # The same day of every month, year after year, is not the first days of every January.
    if last.n_unique() > 1 and (first.n_unique() == 1) != (second.n_unique() == 1):
        return "dmy" if first.n_unique() == 1 else "mdy"
    example = text[fields.filter(first != second)["index"][0]]
    raise PadlessError(
        f"{where}: no date shows whether the day or the month comes first in {example!r}. "
        "Say which with --date-order dmy or --date-order mdy."
    )


def _changes(column: pl.Series) -> int:
    return len(column.rle()) - 1
