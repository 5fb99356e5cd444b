"""Texts with a label each, from a table, from "label text" lines, or from lists."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

from padless.core.errors import PadlessError, notify
from padless.data.columns import Columns, as_list, find_texts_and_label, read_text_table
from padless.data.pairs import check_inputs, tidy
from padless.data.rows import NUMBER, Row, Table
from padless.data.tokenizer import Text

SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}


@dataclass
class Labelled:
    name: str
    texts: list[Text]
    labels: list[str]
    lines: list[int]

    def __len__(self) -> int:
        return len(self.texts)


class LabelledStream(NamedTuple):
    name: str
    columns: list[str]  # the names of the texts' columns, then of the label's
    rows: Iterator[tuple[int, tuple[Text, str]]]  # a line's number, and its text and label


def label_key(label: str) -> str:
    """What spellings of one label share: "Spam" and "spam", or 1 and a spreadsheet's 1.0."""
    key = unicodedata.normalize("NFKC", label).casefold()
    if NUMBER.fullmatch(key) and re.search(r"[.,]0+$|e[-+]", key):
        return f"{float(key.replace(',', '.')):.15g}"
    return key


def distinct_labels(labels: Iterable[str]) -> list[str]:
    """Each label in its commonest spelling, in order."""
    commonest = {label_key(label): label for label, _ in reversed(Counter(labels).most_common())}
    return [commonest[key] for key in sorted(commonest)]


def read_labelled(source: Any, labels: Any = None, **reading: Any) -> Labelled:
    name, _, rows = stream_labelled(source, labels, **reading)
    lines, examples = zip(*rows, strict=True)
    return Labelled(name, [text for text, _ in examples], [label for _, label in examples], list(lines))


def stream_labelled(
    source: Any,
    labels: Any = None,
    *,
    text: Columns = None,
    label: str | None = None,
    encoding: str | None = None,
    strict: bool = False,
    usual: Sequence[str] = (),
) -> LabelledStream:
    """`source` is a table; or, with `labels`, a list of texts or of pairs.

    `usual` are the columns, texts then label, to take if the table has them and none are named.
    """
    if labels is not None:
        texts, names = check_inputs(source), ["" if one is None or one != one else str(one) for one in labels]
        if len(texts) != len(names):
            raise PadlessError(f"there are {len(texts):,} texts but {len(names):,} labels")
        found = LabelledStream("the lists", [], enumerate(zip(texts, names, strict=True), 1))
    else:
        table = read_text_table(source, [*as_list(text), *as_list(label), *usual], encoding)
        if usual and set(usual) <= set(table.columns):
            text, label = text or usual[:-1], label or usual[-1]
        found = _from_table(table, text, label)
    return found._replace(rows=_whole_rows(found, strict))


def _whole_rows(found: LabelledStream, strict: bool) -> Iterator[tuple[int, tuple[Text, str]]]:
    whole, lacking = 0, []
    for line, (text, label) in found.rows:
        text, label = tidy(text) if isinstance(text, str) else tuple(map(tidy, text)), tidy(label)
        if label and label not in SPREADSHEET_ERRORS and any(text):
            whole += 1
            yield line, (text, label)
        else:
            lacking.append(line)
    if not whole:
        raise PadlessError(f"{found.name}: no row has both a text and a label")
    if lacking:
        what = f"{len(lacking):,} row(s) with no text or no label, from line {lacking[0]} on"
        if strict:
            raise PadlessError(f"{found.name}: {what}")
        notify(f"{found.name}: skipped {what}")


def _from_table(table: Table, text: Columns, label: str | None) -> LabelledStream:
    if len(table.columns) == 1:
        table = _split_off_labels(table)
        text, label = "text", "label"
    places, label_place = find_texts_and_label(table, text, label)
    text_of = itemgetter(*places)
    rows = (
        (row.line, (text_of(row.cells), row.cells[label_place].strip().removeprefix("__label__")))
        for row in table.rows()
    )
    return LabelledStream(table.name, [table.columns[place] for place in (*places, label_place)], rows)


def _split_off_labels(table: Table) -> Table:
    if table.has_header:
        raise PadlessError(f"{table.name} has one column, and needs a text and a label. {table.listing()}")

    def split(row: Row) -> Row:
        cells = [*row.cells[0].split(None, 1), ""][:2]
        if cells[1].startswith("__label__"):
            raise PadlessError(f"{table.name}, line {row.line}: more than one label. Give each text one.")
        return Row(row.line, cells)

    sample = list(map(split, table.sample))
    counts = Counter(row.cells[0] for row in sample)
    lone = [word for word, count in counts.items() if count == 1 and word.isalpha()]
    if len(lone) > max(len(sample) / 10, 20):
        raise PadlessError(
            f"{table.name} seems to have no labels: its lines start with words such as {lone[0]!r:.40}. "
            "Give a table with a text and a label column, or start each line with __label__NAME."
        )
    return Table(table.name, ["label", "text"], sample, map(split, table.rest))
