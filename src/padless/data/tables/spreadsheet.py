"""Writing CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from typing import IO

from padless.data.tables.rows import SHOWN_NUMBER

FORMULA_SIGNS = tuple("=+-@＝＋－＠")


def write_rows(out: IO[str], rows: Iterable[Iterable[object]], separator: str = ",") -> None:
    # The csv module quotes only the line breaks that it ends rows with, and a bare one starts a new cell.
    writer = csv.writer(line := io.StringIO(), delimiter=separator, lineterminator="\r\n")
    for row in rows:
        line.seek(0)
        line.truncate()
        writer.writerow(["" if cell is None else inert(str(cell)) for cell in row])
        out.write(line.getvalue().removesuffix("\r\n") + "\n")


def inert(cell: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    may_run = cell.startswith(("\t", "\r")) or (cell.lstrip().startswith(FORMULA_SIGNS) and len(cell) > 1)
    return f"'{cell}" if may_run and not SHOWN_NUMBER.fullmatch(cell) else cell
