"""Tables as people save them: delimited text, JSON, Parquet or a data frame. Cells stay strings."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from padless.core.errors import PadlessError
from padless.data.delimited import HeaderFinder, read_delimited
from padless.data.json_tables import read_json_array, read_json_lines
from padless.data.lines import Source, is_file, name_of, read_bytes, read_text, split_lines, suffix_of
from padless.data.memory_tables import read_in_memory
from padless.data.rows import Table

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


def is_table(path: Source) -> bool:
    return suffix_of(path) in DELIMITED | JSON | PARQUET


def read_table(source: Any, find_header: HeaderFinder, encoding: str | None = None) -> Table:
    """From a path, an open file, standard input (None), or anything that `read_in_memory` takes.

    Text with no separator gives a table of one column.
    """
    if not is_file(source):
        return read_in_memory("the table", source)
    name, suffix = name_of(source), suffix_of(source)
    if suffix in PARQUET:
        return _from_parquet(source)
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


def _from_parquet(source: Source) -> Table:
    import polars

    name = name_of(source)
    try:
        # Given a name, polars would take it for a pattern or a URL.
        return read_in_memory(name, polars.read_parquet(b"".join(read_bytes(source))))
    except polars.exceptions.PolarsError as error:
        raise PadlessError(f"{name} is not a whole Parquet file: {error}") from None
