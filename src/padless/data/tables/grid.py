"""From the cells of a CSV file or a sheet to a table: names for its columns, and rows of one width."""

from collections.abc import Iterable, Iterator
from itertools import chain

from padless.data.tables.headers import Header
from padless.data.tables.rows import Row, Table
from padless.errors import PadlessError, notify


def table_from_grid(
    name: str,
    top: list[Row],
    later: Iterable[list[Row]],
    header: Header | None,
    width: int,
    *,
    separator: str = ",",
    is_live: bool = False,
) -> Table:
    """`top` are the first rows, among which the header was looked for. Most rows have `width` cells."""
    below = top[header.place + 1 :] if header else top
    names = [cell.strip() for cell in top[header.place].cells] if header else []
    # Rows may end with separators that divide nothing.
    while width > 1 and not any(cell.strip() for row in below for cell in row.cells[width - 1 : width]):
        width -= 1
    width = max([width, *(number for number, column in enumerate(names, 1) if column)])
    if header is None:
        columns = [str(number) for number in range(1, width + 1)]
    else:
        columns = _resized(names, width)
        if not header.is_sure:
            notify(f"{name}: took line {top[header.place].line} for the header: {', '.join(columns):.60}")
    blocks = _of_one_width(name, chain([below], later), width, separator)
    return Table.of(name, columns, blocks, has_header=bool(header), separator=separator, is_live=is_live)


def _of_one_width(name: str, blocks: Iterable[list[Row]], width: int, separator: str) -> Iterator[list[Row]]:
    """Empty rows are kept, so that later ones keep their places.

    But a table of several columns ends with its last filled row, and a line with no separator is a spacer.
    """

    def fitted(row: Row) -> Row:
        if any(map(str.strip, row.cells[width:])):
            raise PadlessError(
                f"{name}, line {row.line}: {len(row.cells)} cells, where the others have {width}. "
                f"Put quotes round a cell that holds {separator!r}, or remove the row."
            )
        return Row(row.line, _resized(row.cells, width))

    empty: list[Row] = []  # the last ones so far
    for rows in blocks:
        if any(len(cells) != width for _, cells, _ in rows):
            kept = (row for row in rows if width == 1 or len(row.cells) > 1 or not row.is_empty())
            rows = list(map(fitted, kept))
        if width == 1:
            yield rows
        elif filled := next((n for n in range(len(rows), 0, -1) if not rows[n - 1].is_empty()), 0):
            yield empty + rows[:filled]
            empty = rows[filled:]
        else:
            empty += rows
            yield []


def _resized(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]
