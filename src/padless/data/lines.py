"""Text files to lines, as they arrive."""

import codecs
import json
import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

from padless.core.errors import PadlessError

File = str | os.PathLike[str]
BLOCK_BYTES = 2**18
LONGEST_LINE = 10**6  # characters


def read_lines(path: File, encoding: str | None = None) -> list[str]:
    return list(chain.from_iterable(read_blocks(path, encoding)))


def read_blocks(path: File | None, encoding: str | None = None) -> Iterator[list[str]]:
    """The lines of a file, or of standard input, in lists of as many as have arrived.

    A line ends at a line feed, with or without carriage returns before it. A lone carriage return is part of
    its line, unless the file has no line feeds, as on old Macs.
    """
    name, count, rest = "standard input" if path is None else path, 0, ""
    line_end = None
    for text in _read_text(path, name, encoding):
        rest += text
        if line_end is None and "\n" in rest:
            line_end = "\n"
        elif line_end is None and "\r" in rest[:-1] and (not text or len(rest) >= BLOCK_BYTES // 4):
            line_end = "\r"
        *lines, rest = rest.split(line_end or "\n")
        if rest and not text:
            lines.append(rest)
        for number, line in enumerate([*lines, rest], count + 1):
            if len(line) > LONGEST_LINE:
                raise PadlessError(f"{name}, line {number}: over {LONGEST_LINE:,} characters. Split it up.")
        if lines:
            yield [line.rstrip("\r").lstrip("\ufeff") for line in lines]
            count += len(lines)


def check_readable(path: File) -> Path:
    found = Path(path).expanduser()
    if found.is_dir() or not os.access(found, os.R_OK):
        cause = (
            "it is a folder" if found.is_dir() else "permission denied" if found.exists() else "no such file"
        )
        raise PadlessError(f"cannot read {path}: {cause}")
    return found


def _read_text(path: File | None, name: object, encoding: str | None) -> Iterator[str]:
    """Pieces of the text, and an empty one at its end."""
    source: Any = nullcontext(sys.stdin.buffer) if path is None else check_readable(path).open("rb")
    with source as file:
        data, line = file.read1(BLOCK_BYTES), 1
        encoding = encoding or json.detect_encoding(
            data
        )  # UTF-8, -16 or -32; code pages cannot be told apart
        try:
            "".encode(encoding)
        except LookupError:
            raise PadlessError(f"{encoding!r} is not a text encoding. Try utf-8, utf-16 or cp1252.") from None
        decoder = codecs.getincrementaldecoder(encoding)()
        while True:
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeError as error:
                if b"\0" in data:
                    raise _binary(name) from None
                line += data[: getattr(error, "start", 0)].count(b"\n")
                raise PadlessError(
                    f"{name}, line {line}: not {encoding} text. If it is text, name its encoding, such as "
                    "--encoding cp1252 for Western European Windows, or save it as UTF-8."
                ) from None
            if "\0" in text:
                raise _binary(name)
            if text or not data:
                yield text
            if not data:
                return
            data, line = file.read1(BLOCK_BYTES), line + text.count("\n")


def _binary(name: object) -> PadlessError:
    return PadlessError(f"{name} is a binary file, not text. Unpack it, or export it as plain text.")
