"""Tables as people save them: delimited text, JSON, Parquet, a workbook or a frame. Cells stay strings."""

import re
from collections.abc import Set
from itertools import chain

from padless.data.files.arrival import in_lists
from padless.data.files.lines import (
    WORKBOOKS,
    Source,
    is_file,
    is_pipe,
    name_of,
    read_bytes,
    read_text,
    split_lines,
    suffix_of,
)
from padless.data.tables.delimited import read_delimited
from padless.data.tables.json_tables import read_json_array, read_json_lines
from padless.data.tables.memory_tables import read_in_memory
from padless.data.tables.rows import Table
from padless.data.tables.workbooks import read_workbook
from padless.errors import PadlessError
from padless.host.forks import claim_thread_pool

DELIMITED, JSON_LINES, PARQUET = {".csv", ".tsv", ".tab"}, {".jsonl", ".ndjson"}, {".parquet", ".pq"}
JSON = {".json", *JSON_LINES}
OPENING = 4096  # characters that show what kind of file it is, if its first line does not
LINES_AT_ONCE = 125  # so few that their rows do not wake the garbage collector, which would add a third
WHOLE_LINE = re.compile(r"[^\s\[{].*\n")
# What a failed download or the wrong "save as" leaves, by how it starts.
IMPOSTORS = {
    "<!doctype html": "is a web page. Download the raw file.",
    "<html": "is a web page. Download the raw file.",
    "<?xml": "is XML. Save it as CSV.",
    "{\\rtf": "is rich text. Save it as plain text.",
    "```": "starts with a Markdown fence. Remove the lines of ```.",
    "version https://git-lfs": "is a Git LFS pointer. Fetch the file with `git lfs pull`.",
}


def is_table(path: Source) -> bool:
    return suffix_of(path) in DELIMITED | JSON | PARQUET | WORKBOOKS


def read_table(
    source: object, known: Set[str], encoding: str | None = None, *, streams: bool = False
) -> Table:
    """From a path, an open file, standard input (None), or anything that `read_in_memory` takes.

    `known` are the plain names that columns are expected to have, which help to spot the header. If the
    caller `streams`, a pipe's rows are given as they arrive. Text with no separator is a table of one column.
    """
    if not is_file(source):
        return read_in_memory("the table", source)
    name, suffix = name_of(source), suffix_of(source)
    if suffix in PARQUET:
        return _from_parquet(source)
    if suffix in WORKBOOKS:
        return read_workbook(source, known)
    is_live, pieces, opening = streams and is_pipe(source), read_text(source, encoding), ""
    while len(opening) < OPENING and not WHOLE_LINE.search(opening) and (piece := next(pieces, "")):
        opening += piece
    pieces, start = chain([opening], pieces), opening.lstrip()[:OPENING].lower()
    for mark, what in IMPOSTORS.items():
        if start.startswith(mark):
            raise PadlessError(f"{name} {what}")
    if re.match(r"\[" if suffix in JSON else r'\[\s*\{\s*"', start):
        return read_json_array(name, pieces, is_live)
    blocks = split_lines(pieces, name)
    if not is_live:
        blocks = in_lists(chain.from_iterable(blocks), LINES_AT_ONCE)
    if suffix in JSON or re.match(r'\{\s*"[^"]*"\s*:', start):
        return read_json_lines(name, blocks, is_live, suffix in JSON_LINES)
    return read_delimited(name, blocks, known, suffix in DELIMITED, is_live)


def _from_parquet(source: Source) -> Table:
    import polars

    claim_thread_pool("Polars")
    name = name_of(source)
    try:
        # Given a name, polars would take it for a pattern or a URL.
        return read_in_memory(name, polars.read_parquet(b"".join(read_bytes(source))))
    except polars.exceptions.PolarsError as error:
        raise PadlessError(f"{name} is not a whole Parquet file: {error}") from None
