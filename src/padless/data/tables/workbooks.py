"""One sheet of an Excel or OpenDocument workbook, as the cells that saving it as CSV would give."""

from collections.abc import Set
from typing import TYPE_CHECKING

from padless.data.files.lines import Source, name_of, read_bytes, split_sheet
from padless.data.tables.grid import table_from_grid
from padless.data.tables.headers import find_header
from padless.data.tables.rows import SAMPLE_LINES, Row, Table
from padless.errors import PadlessError
from padless.host.forks import claim_thread_pool

if TYPE_CHECKING:
    import fastexcel
    import polars as pl

    claim_thread_pool("Polars")
# A workbook holds a date as a moment, and a time of day as a moment on its day zero.
MIDNIGHT = r"^(\d{4}-\d\d-\d\d)[ T]00:00:00$"
MOMENT = r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d"
TIME_OF_DAY = r"^1899-12-31 (\d\d:\d\d:\d\d)"


def read_workbook(source: Source, known: Set[str]) -> Table:
    import fastexcel

    name = name_of(source)
    try:
        book = fastexcel.read_excel(b"".join(read_bytes(source)))
        sheet = _choose_sheet(book, name)
        # Strings are given with only nine decimals, so the numbers are read again.
        cells, numbers = sheet.to_polars(), _load(book, sheet.name, "float").to_polars()
    except fastexcel.FastExcelError as error:
        raise PadlessError(
            f"{name} is damaged, has a password, or is not a workbook: {str(error).splitlines()[0]}. "
            "Open it in a spreadsheet and save it again."
        ) from None
    columns = map(_as_shown, cells.get_columns(), numbers.get_columns())
    rows = [Row(line, list(row)) for line, row in enumerate(zip(*columns, strict=True), 1)]
    header = find_header(rows[:SAMPLE_LINES], known)
    if header is None:
        rows = rows[next((n for n, row in enumerate(rows) if not row.is_empty()), 0) :]
    return table_from_grid(name, rows, [], header, cells.width)


def _choose_sheet(book: "fastexcel.ExcelReader", name: str) -> "fastexcel.ExcelSheet":
    file, wanted = split_sheet(name)
    if wanted is not None and wanted not in book.sheet_names:
        raise PadlessError(
            f"{file} has no sheet called {wanted!r}. Its sheets are: {', '.join(book.sheet_names)}."
        )
    sheets = [_load(book, sheet, "string") for sheet in book.sheet_names if wanted in (None, sheet)]
    filled = [sheet for sheet in sheets if sheet.width]
    if not filled:
        raise PadlessError(f"{name} is empty.")
    shown = [sheet for sheet in filled if sheet.visible == "visible"] or filled
    if len(shown) > 1:
        raise PadlessError(
            f"{name} has data on {len(shown)} sheets: {', '.join(sheet.name for sheet in shown)}. "
            f'Name one after a #, as in "{name}#{shown[0].name}".'
        )
    return shown[0]


def _load(book: "fastexcel.ExcelReader", sheet: str, kind: "fastexcel.DType") -> "fastexcel.ExcelSheet":
    """With any empty rows at the top, so that rows keep their numbers."""
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)


def _as_shown(cells: "pl.Series", numbers: "pl.Series") -> list[str]:
    cells = cells.fill_null("").str.replace(TIME_OF_DAY, "$1")
    if cells.str.contains(MIDNIGHT).sum() == cells.str.contains(MOMENT).sum():
        cells = cells.str.replace(MIDNIGHT, "$1")
    is_rounded = (cells.cast(float, strict=False) != numbers).fill_null(False)
    shown: list[str] = cells.to_list()
    for place, number in zip(is_rounded.arg_true(), numbers.filter(is_rounded), strict=True):
        shown[place] = f"{number:.15g}"  # as many digits as a spreadsheet keeps
    return shown
