"""Columns of numbers as people and exchanges write them.

Columns are stacked before a pattern is run over them, since a call for each is slow in a wide table.
"""

import numpy as np
import polars as pl

from padless.errors import PadlessError

MISSING = r"^(-{0,2}|[—–?]|\.\.?|#?n/?a|nan|null|none|nil|missing)$"
ERROR_CELL = r"^(#.{2,12}[!?]|#nv|#n/[abd]|err:\d{3})$"  # a spreadsheet's #DIV/0!, in any language
ACCOUNTING_ZERO = r"^\s*(\p{Sc}\s*[-–]|[-–]\s*\p{Sc}|-  )\s*$"  # with no sign of currency, it is padded
MULTIPLIERS = {"k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9, "t": 1e12, "tn": 1e12}
SURE_MULTIPLIER = r"\d[kKMBT]\s*$|\p{Sc}|bn"  # unlike the tonnes of "39 t" and the metres of "5m"
MARKS = r"[\s\p{Sc}%'’+]"
DECORATION = f"[a-z]{{1,2}}[$]|usdt?|eur|gbp|chf|jpy|cny|inr|cad|aud|{MARKS}"
TWO_NUMBERS = rf"\d{MARKS}+(\d\d?|\d{{4,}})\b"  # and not a mark between thousands
WRITTEN = r"^(?P<digits>-?[\d.,]*\d[\d.,]*(?:e-?\d+)?)(?P<suffix>[\p{L}°][\p{L}²³/]{0,9})?$"
# What only a decimal mark X, or a mark Y between thousands, can look like.
PROOF = r"^-?(\d*X(\d{1,2}|\d{4,})|(0?|\d{4,})X\d+|[\dY]*Y\d{3}X\d+|\d+(Y\d{3}){2,})(e-?\d+)?$"
CELLS_SAMPLED = 20_000


def stacked(frame: pl.DataFrame) -> pl.Series:
    """Its columns, one after another."""
    return pl.concat([pl.Series(dtype=pl.String), *frame.get_columns()], rechunk=True)


def only(frame: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """`select` would take some names for patterns, and `frame[[]]` has every column."""
    return pl.DataFrame([frame[column] for column in columns])


def sample_of(frame: pl.DataFrame) -> pl.DataFrame:
    rows = max(CELLS_SAMPLED // max(frame.width, 10), 30)
    return frame.gather_every(len(frame) // rows + 1)


def _parts(cells: pl.Series) -> pl.DataFrame:
    """Each cell's `digits` and `suffix`, null unless it is a number, and whether it `is_missing`."""
    text = cells.str.replace(ACCOUNTING_ZERO, "0").str.to_lowercase().str.replace(TWO_NUMBERS, "?!")
    text = text.str.replace_all(DECORATION, "").str.replace("−", "-")
    text = text.str.replace(r"^\((.*)\)$|^([\d.,]+)-$", "-$1$2")
    is_missing = text.str.contains(f"{MISSING}|{ERROR_CELL}")
    return text.str.extract_groups(WRITTEN).struct.unnest().with_columns(is_missing=is_missing)


def are_numbers(cells: pl.Series) -> pl.Series:
    parts = _parts(cells)
    return parts["digits"].is_not_null() & parts["suffix"].fill_null("k").is_in(list(MULTIPLIERS))


def numeric_columns(frame: pl.DataFrame) -> list[str]:
    """Those in which most cells that hold anything are numbers, all in one unit if in any."""
    parts = _parts(stacked(frame)).with_columns(column=np.repeat(np.arange(frame.width), len(frame)))
    unit = pl.col("suffix").filter(~pl.col("suffix").is_in(list(MULTIPLIERS)))
    in_doubt = pl.when(unit.n_unique() > 1).then(unit.count()).otherwise(0)
    is_numeric = pl.col("digits").count() - in_doubt >= 0.8 * pl.len()
    found = parts.filter(~pl.col("is_missing")).group_by("column").agg(is_numeric=is_numeric)
    return [frame.columns[place] for place in found.filter("is_numeric")["column"].sort()]


def decimal_mark(
    wanted: pl.DataFrame, others: pl.DataFrame, separator: str, usual: str | None, where: str
) -> str | None:
    """One for the whole table, since values like 1,234 cannot tell. None if nothing shows or needs one."""
    for frame in others, wanted:  # the first is a sample, which is nearly always enough
        cells = stacked(frame)
        digits = _parts(cells.filter(cells.str.contains("[.,]")))["digits"].drop_nulls()
        points = digits.str.contains(PROOF.replace("X", r"\.").replace("Y", ",")).sum()
        commas = digits.str.contains(PROOF.replace("X", ",").replace("Y", r"\.")).sum()
        if points or commas:
            return "," if commas > points else "."
    if usual or not len(digits):
        return usual
    # Between commas a point is decimal, unless the numbers that lack one look like those under a thousand.
    doubts_point = separator != "," or _parts(cells)["digits"].str.contains(r"^-?\d{3}$").any()
    if len(unsure := digits.filter(digits.str.contains("[,.]" if doubts_point else ","))):
        raise PadlessError(
            f"{where}: is the {'comma' if ',' in unsure[0] else 'point'} in {unsure[0]!r} a decimal mark? "
            "Say which mark is with --decimal , or --decimal ."
        )
    return "."


def parse_numbers(frame: pl.DataFrame, mark: str, lines: pl.Series, where: str) -> np.ndarray:
    """(columns, rows), with NaN where a value is missing."""
    cells = stacked(frame)
    values = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
    is_plain = np.isfinite(values)
    if mark == ",":
        is_plain &= ~cells.str.contains(".", literal=True).to_numpy()
    columns, rows = np.divmod(np.flatnonzero(~is_plain), len(frame))
    written = cells.filter(~is_plain)
    parts = _parts(written)

    def refuse(is_bad: np.ndarray, trouble: str) -> None:
        if is_bad.any():
            place = int(is_bad.argmax())
            raise PadlessError(
                f"{where}, line {lines[int(rows[place])]}: {written[place]!r:.40} in "
                f"{frame.columns[columns[place]]!r} {trouble}"
            )

    numbers = _from_digits(parts["digits"], mark)
    refuse(
        ~np.isfinite(numbers) & ~parts["is_missing"].to_numpy(),
        "is not a number. Mend it, or leave the cell empty for a gap.",
    )
    values[~is_plain] = numbers
    values = values.reshape(frame.width, len(frame))

    suffixes = parts["suffix"].fill_null("").to_numpy()
    is_sure = written.str.contains(SURE_MULTIPLIER).to_numpy()
    for column in np.unique(columns[suffixes != ""]):
        has_suffix = (columns == column) & (suffixes != "")
        kinds, places = set(suffixes[has_suffix]), rows[has_suffix]
        if kinds <= MULTIPLIERS.keys() and (len(kinds) > 1 or is_sure[has_suffix].all()):
            values[column, places] *= [MULTIPLIERS[suffix] for suffix in suffixes[has_suffix]]
            continue
        refuse(
            has_suffix & (suffixes != suffixes[has_suffix][0]),
            "has another unit than the values above it. Write them all in one unit.",
        )
        if np.nan_to_num(np.delete(values[column], places)).any():
            refuse(has_suffix, "ends in a unit or a multiplier that other values lack. Write them all alike.")
    return values


def _from_digits(digits: pl.Series, mark: str) -> np.ndarray:
    """NaN where the marks between thousands are out of place."""
    point, between = f"[{mark}]", "[,]" if mark == "." else "[.]"
    grouped = rf"^-?\d{{1,3}}({between}\d{{2,3}})*{between}\d{{3}}({point}\d*)?$"
    is_sound = (~digits.str.contains(between) | digits.str.contains(grouped)).fill_null(False)
    plain = digits.str.replace_all(between, "").str.replace(point, ".")
    return np.where(is_sound.to_numpy(), plain.cast(pl.Float64, strict=False).to_numpy(), np.nan)
