"""Tables as people save them: delimited text, JSON, Parquet or a data frame. Cells stay strings."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from padless.core.errors import PadlessError
from padless.data.delimited import HeaderFinder, read_delimited
from padless.data.json_tables import read_json_array, read_json_lines
from padless.data.lines import File, name_of, read_bytes, read_text, split_lines, suffix_of
from padless.data.rows import Row, Table, as_cell

DELIMITED, JSON, PARQUET = {".csv", ".tsv", ".tab"}, {".jsonl", ".ndjson", ".json"}, {".parquet", ".pq"}
OPENING = 4096  # characters that show what kind of file it is
FENCE = "```"  # round a table that was copied from Markdown
# What a failed download or the wrong "save as" leaves, by how it starts.
IMPOSTORS = {
    "<!doctype html": "is a web page. Download the raw file.",
    "<html": "is a web page. Download the raw file.",
    "<?xml": "is XML. Save it as CSV.",
    "{\\rtf": "is rich text. Save it as plain text.",
    "version https://git-lfs": "is a Git LFS pointer. Fetch the file with `git lfs pull`.",
}


def is_table(path: File | None) -> bool:
    return suffix_of(path) in DELIMITED | JSON | PARQUET


def read_table(source: Any, find_header: HeaderFinder, encoding: str | None = None) -> Table:
    """From a file, standard input (None), a data frame, or a mapping of names to columns.

    Text with no separator gives a table of one column.
    """
    if source is not None and not isinstance(source, str | os.PathLike):
        return _from_columns("the table", source)
    name, suffix = name_of(source), suffix_of(source)
    if suffix in PARQUET:
        return _from_parquet(name)
    pieces, opening = read_text(source, encoding), ""
    while len(opening) < OPENING and (piece := next(pieces, "")):
        opening += piece
    pieces, start = chain([opening], pieces), opening.lstrip()[:OPENING].lower()
    for mark, what in IMPOSTORS.items():
        if start.startswith(mark):
            raise PadlessError(f"{name} {what}")
    if re.match(r"\[" if suffix in JSON else r'\[\s*\{\s*"', start):
        return read_json_array(name, pieces)
    lines: Iterator[str] = chain.from_iterable(split_lines(pieces, name))
    if start.startswith(FENCE):
        lines = ("" if line.startswith(FENCE) else line for line in lines)
    if suffix in JSON or re.match(r'\{\s*"[^"]*"\s*:', start):
        return read_json_lines(name, lines)
    return read_delimited(name, lines, find_header, suffix in DELIMITED)


def _from_columns(name: str, frame: Any) -> Table:
    if not isinstance(frame, Mapping) and not hasattr(frame, "columns"):
        raise PadlessError(
            f"expected a file, a data frame or a mapping of columns, not a {type(frame).__name__}"
        )
    columns = list(frame if isinstance(frame, Mapping) else frame.columns)
    lengths = {column: len(frame[column]) for column in columns}
    if len(set(lengths.values())) > 1:
        raise PadlessError(f"the columns differ in length: {lengths}")
    # Read by columns, polars would give a list as a Series.
    values = (
        frame.iter_rows() if hasattr(frame, "iter_rows") else zip(*(frame[c] for c in columns), strict=True)
    )
    rows = (Row(line, list(map(as_cell, row))) for line, row in enumerate(values, 1))
    return Table.of(name, list(map(str, columns)), rows)


def _from_parquet(name: str) -> Table:
    import polars

    try:
        # Given a name, polars would take it for a pattern or a URL.
        return _from_columns(name, polars.read_parquet(b"".join(read_bytes(name))))
    except polars.exceptions.PolarsError as error:
        raise PadlessError(f"{name} is not a whole Parquet file: {error}") from None
