"""Text files to lines, as they arrive."""

import codecs
import gzip
import json
import os
import re
import sys
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, TypeGuard

from padless.errors import PadlessError
from padless.host.paths import expanded

File = str | os.PathLike[str]
Source = File | IO[str] | IO[bytes] | None  # None is standard input
BLOCK_BYTES = 2**18
LONGEST_LINE = 10**6  # characters
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
WITH_SHEET = re.compile(rf"(.*(?:{'|'.join(map(re.escape, WORKBOOKS))}))#([^/\\]+)", re.IGNORECASE)
MENDS = {
    **dict.fromkeys([*WORKBOOKS, ".numbers"], "Save the sheet as CSV UTF-8."),
    **dict.fromkeys([".docx", ".doc", ".odt", ".pdf"], "Save it as plain text."),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"], "Unpack it; only .gz is read."),
}


def read_lines(path: Source, encoding: str | None = None) -> list[str]:
    return list(chain.from_iterable(read_blocks(path, encoding)))


def read_blocks(path: Source, encoding: str | None = None) -> Iterator[list[str]]:
    """The lines of a file, or of standard input, in lists of as many as have arrived."""
    return split_lines(read_text(path, encoding), name_of(path))


def split_lines(pieces: Iterable[str], name: str) -> Iterator[list[str]]:
    """A line ends at a line feed, with or without carriage returns before it.

    A lone carriage return is part of its line, unless the file has no line feeds, as on old Macs.
    """
    count, rest, line_end = 0, "", None
    for text in chain(pieces, [""]):
        rest += text
        if line_end is None and "\n" in rest:
            line_end = "\n"
        elif line_end is None and "\r" in rest[:-1] and (not text or len(rest) >= BLOCK_BYTES // 4):
            line_end = "\r"
        may_be_too_long, needs_stripping = len(rest) > LONGEST_LINE, "\r" in rest or "\ufeff" in rest
        *lines, rest = rest.split(line_end or "\n")
        if rest and not text:
            lines.append(rest)
        if may_be_too_long:
            _check_lengths(name, [*lines, rest], count + 1)
        if lines:
            yield [line.rstrip("\r").lstrip("\ufeff") for line in lines] if needs_stripping else lines
            count += len(lines)


def _check_lengths(name: str, lines: list[str], first_number: int) -> None:
    for number, line in enumerate(lines, first_number):
        if len(line) > LONGEST_LINE:
            raise PadlessError(f"{name}, line {number}: over {LONGEST_LINE:,} characters. Split it up.")


def read_text(path: Source, encoding: str | None = None) -> Iterator[str]:
    """In pieces, none of them empty."""
    name, pieces = name_of(path), read_bytes(path)
    first, line = next(pieces, b""), 1
    if _is_open(path) and isinstance(path.read(0), str):
        encoding = "utf-8-sig"  # it has been decoded, and `read_bytes` encodes it again
    encoding = encoding or json.detect_encoding(first)  # UTF-8, -16 or -32; code pages cannot be told apart
    try:
        "".encode(encoding)
    except LookupError:
        raise PadlessError(f"{encoding!r} is not a text encoding. Try utf-8, utf-16 or cp1252.") from None
    if not codecs.lookup(encoding).name.startswith("utf") and _is_utf8(first):
        raise PadlessError(
            f"{name} is UTF-8, and not {encoding}. --encoding applies to every file: leave it out, and save "
            "the others as UTF-8."
        )
    decoder = codecs.getincrementaldecoder(encoding)()
    for data in chain([first], pieces, [b""]):
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeError as error:
            if _is_gzip(path):
                deque(pieces, maxlen=0)  # damage shows for certain only in the checksum at the end
            line += data[: getattr(error, "start", 0)].count(b"\n")
            if b"\0" in data or suffix_of(path) in MENDS:
                raise _binary(path, line) from None
            raise PadlessError(
                f"{name}, line {line}: not {encoding} text. If it is text, name its encoding, such as "
                "--encoding cp1252 for Western European Windows, or save it as UTF-8."
            ) from None
        if "\0" in text:
            raise _binary(path, line + text.count("\n", 0, text.index("\0")))
        if text:
            yield text
        line += text.count("\n")


def read_bytes(path: Source) -> Iterator[bytes]:
    """In pieces, unpacked if the name ends in .gz."""
    if not isinstance(path, str | os.PathLike):
        yield from _read_open(path or sys.stdin.buffer)
    elif not _is_gzip(path):
        with check_readable(path).open("rb") as file:
            yield from iter(lambda: file.read1(BLOCK_BYTES), b"")
    else:
        try:
            with gzip.open(check_readable(path)) as archive:
                yield from iter(lambda: archive.read(BLOCK_BYTES), b"")
        except EOFError:
            raise PadlessError(f"{path} is cut short. Download or pack it again.") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise PadlessError(
                f"{path} is damaged, or is not gzip: {error}. "
                "Download or pack it again; if it is plain text, take .gz off its name."
            ) from None


def _read_open(file: IO[str] | IO[bytes]) -> Iterator[bytes]:
    # On a pipe, a text file's `read` waits until it has all that was asked for.
    is_text_pipe = isinstance(file.read(0), str) and not file.seekable()
    read = file.readline if is_text_pipe else getattr(file, "read1", file.read)
    try:
        while piece := read(BLOCK_BYTES):
            yield piece.encode() if isinstance(piece, str) else piece
    except UnicodeError as error:
        raise PadlessError(f"{name_of(file)}: {error}. Open it with the encoding that it has.") from None


def is_file(source: object) -> TypeGuard[Source]:
    return source is None or isinstance(source, str | os.PathLike) or _is_open(source)


def _is_open(source: object) -> TypeGuard[IO[str] | IO[bytes]]:
    # pandas' reader of chunks has a `read` too, which gives a data frame.
    return callable(getattr(source, "read", None)) and not hasattr(source, "get_chunk")


def is_pipe(source: Source) -> bool:
    """Or a terminal, or anything else whose end may not have been written yet."""
    if not isinstance(source, str | os.PathLike):
        file = source or sys.stdin
        return not (hasattr(file, "seekable") and file.seekable())
    return not check_readable(source).is_file()


def split_sheet(name: str) -> tuple[str, str | None]:
    """The file and the sheet in "book.xlsx#March"."""
    found = WITH_SHEET.fullmatch(name)
    return (found[1], found[2]) if found and not Path(name).exists() else (name, None)


def check_readable(path: File) -> Path:
    found = expanded(split_sheet(os.fspath(path))[0])
    if found.is_dir() or not os.access(found, os.R_OK):
        cause = (
            "it is a folder" if found.is_dir() else "permission denied" if found.exists() else "no such file"
        )
        raise PadlessError(f"cannot read {path}: {cause}")
    return found


def name_of(path: Source) -> str:
    if _is_open(path):
        name = getattr(path, "name", None)
        return name if name and isinstance(name, str) else "the open file"
    return "standard input" if path is None else str(path)


def suffix_of(path: Source) -> str:
    """The one that tells what the file holds: ".csv" for DATA.CSV.gz."""
    return Path(split_sheet(name_of(path))[0].lower().removesuffix(".gz")).suffix


def _is_utf8(start: bytes) -> bool:
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(start)
    return not text.isascii() and "\ufffd" not in text


def _is_gzip(path: Source) -> bool:
    return not _is_open(path) and name_of(path).lower().endswith(".gz")


def _binary(path: Source, line: int) -> PadlessError:
    if mend := MENDS.get(suffix_of(path)):
        return PadlessError(f"{name_of(path)} is a binary file, not text. {mend}")
    return PadlessError(
        f"{name_of(path)}, line {line}: a NUL byte, as in a binary file. "
        "Unpack it, export it as plain text, or remove the NUL."
    )
