"""Tables in JSON, as they are read: an object on each line, or one array of objects."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from padless.data.files.lines import LONGEST_LINE
from padless.data.tables.rows import Row, Table, as_cell, first_items, make_rows
from padless.errors import PadlessError

Record = tuple[int, dict[str, object]]  # with its line
FORMS = "Give one whole object a line, or one array of objects."
BEFORE_ITEM = re.compile(r"\s*([\[,])\s*")
SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def read_json_lines(name: str, blocks: Iterable[list[str]], is_live: bool, is_named: bool) -> Table:
    """`is_named` says that its name promises an object for each row, even if there is only one."""
    table = _table(name, _lines(name, blocks), is_live)
    first, *others = table.sample
    are_nested = all(isinstance(value, list | dict) for value in (first.record or {}).values())
    if are_nested and not (others or is_named):
        raise PadlessError(f"{name} is a single JSON object, with the table inside it. {FORMS}")
    return table


def read_json_array(name: str, pieces: Iterable[str], is_live: bool = False) -> Table:
    """An array of strings is a column called "text"."""
    return _table(name, _items(name, pieces), is_live)


def _lines(name: str, blocks: Iterable[list[str]]) -> Iterator[list[Record]]:
    def parse(number: int, line: str) -> dict[str, object]:
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            value = None
        return _checked(value, line, name, number)

    first = 1
    for lines in blocks:
        yield [(number, parse(number, line)) for number, line in enumerate(lines, first) if line.strip()]
        first += len(lines)


def _items(name: str, pieces: Iterable[str]) -> Iterator[list[Record]]:
    decode = json.JSONDecoder().raw_decode
    text, done = "", 0
    line, number = 1, 0
    for piece in pieces:
        text, done, records = text[done:] + piece, 0, []
        while (gap := BEFORE_ITEM.match(text, done)) and gap[1] == ("," if number else "["):
            try:
                item, end = decode(text, gap.end())
            except (ValueError, RecursionError):
                break  # the rest of it may be in the next piece
            number = max(line + gap[0].count("\n"), number + 1)  # items that share a line are counted on
            record = {"text": item} if isinstance(item, str) else item
            records.append((number, _checked(record, text[done:end], name, number)))
            line, done = line + text.count("\n", done, end), end
        yield records
        if len(text) - done > LONGEST_LINE:
            break
    rest = text[done:]
    if not re.fullmatch(r"\s*([\[,]\s*)?\]\s*", rest):
        line += rest.count("\n", 0, len(rest) - len(rest.lstrip(", \t\r\n")))
        fault = f"not JSON, or over {LONGEST_LINE:,} characters" if len(rest) > LONGEST_LINE else "not JSON"
        raise PadlessError(f"{name}, line {line}: what starts here is cut short, or {fault}. {FORMS}")


def _checked(value: object, written: str, name: str, line: int) -> dict[str, object]:
    if not isinstance(value, dict):
        raise PadlessError(f"{name}, line {line}: not a JSON object. {FORMS}")
    if SURROGATE.search(written):
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise PadlessError(f"{name}, line {line}: holds half of a surrogate pair. Remove it.") from None
    return value


def _table(name: str, blocks: Iterator[list[Record]], is_live: bool) -> Table:
    first = first_items(blocks, is_live)
    columns = list(dict.fromkeys(key for _, record in first for key in record))

    def as_rows(block: list[Record]) -> list[Row]:
        records = [record for _, record in block]
        cells = [list(map(as_cell, map(record.get, columns))) for record in records]
        return make_rows([line for line, _ in block], cells, records)

    return Table.of(name, columns, map(as_rows, chain([first], blocks)), is_live=is_live)
