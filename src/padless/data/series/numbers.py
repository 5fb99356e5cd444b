"""Columns of numbers as people and exchanges write them."""

import polars as pl

from padless.core.errors import PadlessError

MISSING = [
    "",
    "-",
    "--",
    "—",
    "–",
    ".",
    "..",
    "?",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "nil",
    "missing",
]
SIZES = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}
MARKS = r"[\s\p{Sc}%'’+]"
DECORATION = f"us[$]|usdt?|eur|gbp|{MARKS}"
TWO_NUMBERS = rf"\d{MARKS}+(\d\d?|\d{{4,}})\b"  # and not a mark between thousands
WRITTEN = r"^-?[\d.,]*\d[\d.,]*(e-?\d+|[kmbt])?$"
# What only a decimal mark, or a mark of the other kind between thousands, can look like.
PROOF = r"^-?(\d*X(\d{1,2}|\d{4,})|(0?|\d{4,})X\d+|[\dY]*Y\d{3}X\d+|\d+(Y\d{3}){2,})(e-?\d+|[kmbt])?$"


def bare(cells: pl.Series) -> pl.Series:
    """Without signs of currency and the like; null where a value is marked as missing."""
    text = cells.str.to_lowercase().str.replace(TWO_NUMBERS, "not a number")
    text = text.str.replace_all(DECORATION, "").str.replace("−", "-")
    return text.str.replace(r"^\((.*)\)$", "-$1").replace(MISSING, [None] * len(MISSING))


def are_numbers(cells: pl.Series) -> pl.Series:
    return bare(cells).str.contains(WRITTEN).fill_null(False)


def is_numeric(cells: pl.Series) -> bool:
    return are_numbers(cells).sum() >= max(0.8 * bare(cells).count(), 1)


def decimal_mark(wanted: list[pl.Series], others: list[pl.Series], separator: str, where: str) -> str:
    """One for the whole table, since a column of values like 1,234 cannot tell by itself."""
    samples = [column.gather_every(len(column) // 2000 + 1) for column in wanted]
    for columns in samples + others, wanted:  # a sample is nearly always enough
        text = pl.concat(map(bare, columns))
        point, comma = (
            text.str.contains(PROOF.replace("X", x).replace("Y", y)).sum()
            for x, y in ((r"\.", ","), (",", r"\."))
        )
        if point or comma:
            return "," if comma > point else "."
    # Between commas a point is decimal, unless the numbers that lack one look like those under a thousand.
    doubts_point = separator != "," or text.str.contains(r"^-?\d{3}$").any()
    unsure = text.filter(text.str.contains("[,.]" if doubts_point else ",") & text.str.contains(WRITTEN))
    if len(unsure):
        raise PadlessError(
            f"{where}: is the {'comma' if ',' in unsure[0] else 'point'} in {unsure[0]!r} a decimal mark? "
            "Say which mark is with --decimal , or --decimal ."
        )
    return "."


def parse_numbers(cells: pl.Series, mark: str, lines: pl.Series, where: str) -> pl.Series:
    if mark == "." and (quick := cells.cast(pl.Float64, strict=False)).is_finite().sum() == len(cells):
        return quick
    text, point, between = bare(cells), f"[{mark}]", "[,]" if mark == "." else "[.]"
    size = text.str.slice(-1).replace_strict(SIZES, default=1.0)
    plain = text.str.replace_all(between, "").str.replace(point, ".").str.strip_chars_end("kmbt")
    values = plain.cast(pl.Float64, strict=False) * size
    grouped = ~text.str.contains(between) | text.str.contains(
        rf"^-?\d{{1,3}}({between}\d{{2,3}})*{between}\d{{3}}({point}\d*)?[kmbt]?$"
    )
    is_bad = text.is_not_null() & ~(values.is_finite() & grouped).fill_null(False)
    if is_bad.any():
        row = int(is_bad.arg_true()[0])
        raise PadlessError(
            f"{where}, line {lines[row]}: {cells[row]!r:.40} in {cells.name!r} is not a number. "
            "Mend it, or leave the cell empty for a gap."
        )
    return values
