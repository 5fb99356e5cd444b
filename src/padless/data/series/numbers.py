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
DECORATION = r"us\$|usdt?|eur|gbp|[\s\p{Sc}%'’+]"
WRITTEN = r"^-?[\d.,]*\d[\d.,]*(e-?\d+|[kmbt])?$"
# What only a decimal mark, or a mark of the other kind between thousands, can look like.
PROOF = r"^-?(\d*X(\d{1,2}|\d{4,})|(0?|\d{4,})X\d+|[\dY]*Y\d{3}X\d+|\d+(Y\d{3}){2,})(e-?\d+|[kmbt])?$"


def bare(cells: pl.Series) -> pl.Series:
    """Without signs of currency and the like; null where a value is marked as missing."""
    text = cells.str.to_lowercase().str.replace_all(DECORATION, "").str.replace("−", "-")
    return text.str.replace(r"^\((.*)\)$", "-$1").replace(MISSING, [None] * len(MISSING))


def are_numbers(cells: pl.Series) -> pl.Series:
    return bare(cells).str.contains(WRITTEN).fill_null(False)


def decimal_mark(columns: list[pl.Series], given: str | None, where: str) -> str:
    """One for the whole table, since a column of values like 1,234 cannot tell by itself."""
    if given is not None:
        return given
    text = pl.concat([bare(column) for column in columns])
    point, comma = (
        text.str.contains(PROOF.replace("X", x).replace("Y", y)).sum()
        for x, y in ((r"\.", ","), (",", r"\."))
    )
    if (
        not point
        and not comma
        and len(unsure := text.filter(text.str.contains(",") & text.str.contains(WRITTEN)))
    ):
        raise PadlessError(
            f"{where}: is the comma in {unsure[0]!r} a decimal mark? "
            "Say which mark is with --decimal , or --decimal ."
        )
    return "," if comma > point else "."


def parse_numbers(cells: pl.Series, mark: str, lines: pl.Series, where: str) -> pl.Series:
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
            f"{where}, line {lines[row]}: {cells[row]!r:.40} in {cells.name!r} is not a number"
        )
    return values
