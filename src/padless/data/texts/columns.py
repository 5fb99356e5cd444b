"""Which columns of a table hold the texts, and which their labels."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from padless.data.tables.cells import are_labels, are_numbers, are_prose
from padless.data.tables.read import read_table
from padless.data.tables.rows import Row, Table, plain_name
from padless.errors import PadlessError, notify

# Likeliest first.
TEXT_NAMES = [
    "text",
    "sentence",
    "review",
    "message",
    "content",
    "comment",
    "tweet",
    "body",
    "utterance",
    "query",
]
LABEL_NAMES = ["label", "labels", "class", "category", "intent", "sentiment", "topic", "target", "score", "y"]
PAIR_NAMES = [
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
]
COLLECTION = re.compile(r"""\[(["'{\d].*)?\]|\{["'].*\}""")

Columns = str | Sequence[str] | None


def as_list(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or [])


def read_text_table(source: object, named: Sequence[str], encoding: str | None) -> Table:
    """`named` are columns that the caller expects, which help to spot the header."""
    known = {plain_name(name) for name in [*named, "id", *TEXT_NAMES, *LABEL_NAMES, *chain(*PAIR_NAMES)]}
    table = read_table(source, known - {""}, encoding, streams=True)
    if table.has_header and len(table.columns) > 1:
        blocks = _noting_a_repeated_header(table, chain([table.sample], table.later))
        table.sample, table.later = next(blocks), blocks
    return table


def _noting_a_repeated_header(table: Table, blocks: Iterator[list[Row]]) -> Iterator[list[Row]]:
    for rows in blocks:
        if lines := [row.line for row in rows if row.cells == table.columns]:
            notify(f"{table.name}: line {lines[0]} repeats the header, and is read as a row")
            yield from chain([rows], blocks)
            return
        yield rows


def find_texts(table: Table, text: Columns, *, but: int | None = None) -> list[int]:
    """One column, or two for pairs."""
    if len(named := as_list(text)) > 2:
        raise PadlessError(f"name one text column, or two for pairs, not {len(named)}")
    others = [place for place in range(len(table.columns)) if place != but]
    places = list(map(table.find, named)) or _usual_texts(table, others)
    if not places:
        raise PadlessError(
            f"which column of {table.name} holds the text? Name it with --text. {table.listing()}"
        )
    for place in places:
        _refuse_collections(table, place, "text")
    return places


def find_texts_and_label(table: Table, text: Columns, label: str | None) -> tuple[list[int], int]:
    taken = [table.find(name) for name in as_list(text)]
    others = [place for place in range(len(table.columns)) if place not in taken]
    if label is not None:
        found = [table.find(label)]
    elif not (found := _called(table, ["label"], others) or _called(table, LABEL_NAMES, others)):
        found = [place for place in others if are_labels(_cells(table, place))]
        # A column that says the same on every row teaches nothing.
        found = [place for place in found if len(set(_cells(table, place))) > 1] or found
        if len(found) != 1:
            taken = find_texts(table, text)
            found = [place for place in found or others if place not in taken]
    if len(found) != 1:
        raise PadlessError(
            f"which column of {table.name} holds the label? Name it with --label. {table.listing()}"
        )
    _refuse_collections(table, found[0], "label")
    texts = find_texts(table, text, but=found[0])
    if found[0] in texts:
        raise PadlessError(f"{table.columns[found[0]]!r} cannot be both the text and the label")
    return texts, found[0]


def _usual_texts(table: Table, places: list[int]) -> list[int]:
    """By their names, else by what they hold. None if that leaves doubt."""
    for names in PAIR_NAMES:
        firsts, seconds = (_called(table, [name], places) for name in names)
        if len(firsts) == len(seconds) == 1:
            return firsts + seconds
    if len(found := _called(table, ["text"], places) or _called(table, TEXT_NAMES, places)) == 1:
        return found
    wordy = [place for place in places if are_prose(_cells(table, place))]
    if len(wordy) == 1 or (len(wordy) == 2 and not table.has_header):
        return wordy
    return places if len(places) == 1 and not are_numbers(_cells(table, places[0])) else []


def _called(table: Table, names: Sequence[str], places: list[int]) -> list[int]:
    return [place for place in places if plain_name(table.columns[place]) in names]


def _refuse_collections(table: Table, place: int, role: str) -> None:
    cells = _cells(table, place)
    if all(map(COLLECTION.fullmatch, cells)) and any("," in cell for cell in cells):
        raise PadlessError(
            f"{table.name}: the column {table.columns[place]!r} holds lists or objects, such as "
            f"{cells[0]:.40}. Give each row one {role}, or name another column with --{role}."
        )


def _cells(table: Table, place: int) -> list[str]:
    return [row.cells[place] for row in table.sample if row.cells[place].strip()]
