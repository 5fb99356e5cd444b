"""A file with a word on each line: which columns hold the word and its tag, and where sentences end."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice, pairwise
from typing import NamedTuple

from padless.data.files.lines import Source, name_of, read_blocks, suffix_of
from padless.data.tables.rows import SAMPLE_LINES, plain_name
from padless.data.tags.tag_schemes import is_tag
from padless.errors import PadlessError, notify

WORD_NAMES = {"word", "words", "token", "tokens", "form", "text"}

Entry = tuple[str, str, int]  # a word, its tag and its line


class Columns(NamedTuple):
    width: int = 2
    word: int = 0
    tag: int = -1  # from the end
    sentence: int | None = None  # a number that changes where a sentence starts
    header: list[str] | None = None


def read_entries(path: Source, encoding: str | None) -> Iterator[list[Entry]]:
    """Those of each sentence."""
    lines = chain.from_iterable(read_blocks(path, encoding))
    head = list(islice(lines, SAMPLE_LINES))
    split = _splitter(path, head)
    columns = _find_columns(path, [fields for fields in map(split, head) if len(fields) > 1])
    entries: list[Entry] = []
    sentence, is_ragged = None, False
    for number, line in enumerate(chain(head, lines, [""]), 1):
        fields = split(line)
        is_break = not fields or fields[0] == "-DOCSTART-" or fields == columns.header
        starts = None if is_break or columns.sentence is None else "".join(fields[columns.sentence :][:1])
        if entries and (is_break or (starts and starts != sentence)):
            yield entries
            entries = []
        if is_break:
            continue
        if line[0].isspace() and line[0] != "\t" and columns.word == 0 and is_tag(line.strip()):
            entries.append((" ", line.strip(), number))  # data that is tagged by characters tags spaces too
            continue
        is_whole = len(fields) > max(columns.word, -columns.tag - 1, 1)
        tag = fields[columns.tag] if is_whole else ""
        if not entries and line[:2] in ("# ", "#\t") and (" = " in line or not is_tag(tag)):
            continue  # a comment; "#" with a tag is a word
        if not is_whole or not fields[columns.word]:
            raise PadlessError(
                f"{name_of(path)}, line {number}: {line!r:.40} has no tag, or no word. "
                "Each line is a word, then its tag."
            )
        if len(fields) != columns.width and not is_ragged:
            is_ragged = True
            notify(
                f"{name_of(path)}, line {number}: {len(fields)} columns, where most have {columns.width}. "
                f"The word is taken to be {fields[columns.word]!r:.40}."
            )
        entries.append((fields[columns.word], tag, number))
        sentence = starts or sentence


def _splitter(path: Source, head: list[str]) -> Callable[[str], list[str]]:
    """What gives a line's fields, without empty ones at its end."""
    counts = {mark: sum(mark in line for line in head) for mark in "\t,;"}
    mark = max(counts, key=counts.__getitem__)
    is_csv = suffix_of(path) == ".csv" and mark != "\t" and counts[mark] > len(head) / 2

    def split(line: str) -> list[str]:
        if is_csv:
            fields = next(csv.reader([line.replace("\r", " ")], delimiter=mark), [])
        elif "\t" in line.rstrip():
            fields = line.split("\t")
        else:  # a no-break space is part of its word
            return re.findall("[^ ]+", text) if " " in (text := line.strip()) else text.split()
        fields = [field.strip() for field in fields]
        while fields and not fields[-1]:
            fields.pop()
        return fields

    return split


def _find_columns(path: Source, rows: list[list[str]]) -> Columns:
    """The word is the first field that is not a number or a tag, and the tag the last that is one."""
    if not rows:
        return Columns()
    first, names = rows[0], [plain_name(field) for field in rows[0]]
    header = first if WORD_NAMES & set(names) and not any(map(is_tag, first)) else None
    rows = [row for row in rows if row != header and row[0] not in ("#", "-DOCSTART-")] or rows
    width = Counter(map(len, rows)).most_common(1)[0][0]
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    numbered = [n for n, column in enumerate(columns) if _mostly(re.compile(r"[\d.-]*").fullmatch, column)]
    tagged = [n for n, column in enumerate(columns) if _mostly(is_tag, column) and n not in numbered]
    tag = max(tagged, default=width - 1)
    if len(tagged) > 1:
        notify(f"{name_of(path)}: {len(tagged)} columns hold tags, and the last, column {tag + 1}, is used")
    others = [n for n in range(width) if n != tag]
    named = [n for n in others if header and n < len(names) and names[n] in WORD_NAMES]
    word = (named or [n for n in others if n not in numbered] or others)[0]
    # A sentence's number stays the same from word to word, or is written only at its first.
    steady = [n for n in range(word) if n != tag and _repeats(columns[n]) > 0.3]
    sentence = min(steady, key=lambda n: _repeats(columns[n]), default=None)
    return Columns(width, word, tag - width, sentence, header)


def _mostly(test: Callable[[str], object], cells: tuple[str, ...]) -> bool:
    return sum(map(bool, map(test, cells))) > 0.8 * len(cells)


def _repeats(cells: tuple[str, ...]) -> float:
    return sum(not cell or cell == before for before, cell in pairwise(cells)) / len(cells)
