"""Texts with a label each, from a table, from "label text" lines, or from lists."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

from padless.data.tables.rows import Row, Table
from padless.data.texts.columns import Columns, find_texts_and_label, read_text_table
from padless.data.texts.in_memory import Text
from padless.data.texts.inputs import Inputs, Source, is_frame, peek_for_table
from padless.data.texts.labels import ONE_LABEL_EACH, label_in_cell, read_labels
from padless.data.texts.pairs import tidy
from padless.data.texts.text_columns import TextColumns, column_names, has_columns
from padless.errors import PadlessError, notify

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
    columns: list[str]  # the names of the texts' columns, then of the label's, which may be blank
    rows: Iterator[tuple[int, tuple[Text, str]]]  # a line's number, and its text and label


def read_labelled(source: Source, labels: Source = None, **reading: Any) -> Labelled:
    name, _, rows = stream_labelled(source, labels, **reading)
    lines, examples = zip(*rows, strict=True)
    return Labelled(name, [text for text, _ in examples], [label for _, label in examples], list(lines))


def stream_labelled(
    source: Source,
    labels: Source = None,
    *,
    text: Columns = None,
    label: str | None = None,
    encoding: str | None = None,
    strict: bool = False,
    usual: Sequence[str] = (),
    pairs: bool = False,
    ranks: bool = False,
) -> LabelledStream:
    """`source` is a table; or, with `labels`, texts or pairs in any form that `Inputs` takes.

    `usual` are the columns, texts then label, to take if the table has them and none are named.
    `pairs` and `ranks` are as for `Inputs`.
    """
    source, is_table = peek_for_table(source, "texts")
    if labels is not None:
        if is_frame(source) and isinstance(labels, str):
            raise PadlessError(f"to name the column of labels, write label={labels!r}")
        named = text if is_table else None  # it may be meant for a table given as `valid`
        inputs = Inputs(source, named, encoding, usual=usual[:-1], pairs=pairs, ranks=ranks)
        found = _from_lists(inputs, read_labels(labels, encoding))
    elif is_table:
        columns = TextColumns(column_names(text), usual[:-1], pairs, ranks)
        table = read_text_table(source, [*columns.expected(), *column_names(label), *usual[-1:]], encoding)
        found = _from_table(table, columns, label, usual[-1:])
    else:
        raise PadlessError("the texts have no labels. Give texts and then labels, or a table that has both.")
    return found._replace(rows=_whole_rows(found, strict))


def _from_lists(inputs: Inputs, labels: list[str]) -> LabelledStream:
    texts = list(inputs)
    if len(texts) != len(labels):
        raise PadlessError(f"there are {len(texts):,} texts but {len(labels):,} labels")
    columns = [*inputs.columns, ""] if inputs.columns else []
    return LabelledStream("the lists", columns, enumerate(zip(texts, labels, strict=True), 1))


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


def _from_table(
    table: Table, columns: TextColumns, label: str | None, usual_label: Sequence[str]
) -> LabelledStream:
    if len(table.columns) == 1:
        table, text, label = _split_off_labels(table), ["text"], "label"
    else:
        text = columns.known(table)
        # A number is only a place in a table that had no header, and holds while the texts' places do.
        is_misplaced = "".join(usual_label).isdecimal() and text != list(columns.usual)
        if label is None and has_columns(table, usual_label) and not is_misplaced:
            label = usual_label[0]
    places, label_place = find_texts_and_label(table, text, None if label is None else str(label))
    text_of = itemgetter(*places)
    rows = (
        (row.line, (text_of(row.cells), label_in_cell(row.cells[label_place], table.name, row.line)))
        for row in table.rows()
        if any(map(str.strip, row.cells))
    )
    return LabelledStream(table.name, [table.columns[place] for place in (*places, label_place)], rows)


def _split_off_labels(table: Table) -> Table:
    if table.has_header:
        raise PadlessError(f"{table.name} has one column, and needs a text and a label. {table.listing()}")

    def split(row: Row) -> Row:
        cells = [*row.cells[0].split(None, 1), "", ""][:2]
        if cells[1].startswith("__label__"):
            raise PadlessError(f"{table.name}, line {row.line}: more than one label. {ONE_LABEL_EACH}")
        return Row(row.line, cells)

    sample = list(map(split, table.sample))
    counts = Counter(row.cells[0] for row in sample)
    lone = [word for word, count in counts.items() if count == 1 and word.isalpha()]
    if len(lone) > max(len(sample) / 10, 20):
        raise PadlessError(
            f"{table.name} seems to have no labels: its lines start with words such as {lone[0]!r:.40}. "
            "Give a table with a text and a label column, or start each line with __label__NAME."
        )
    return Table(table.name, ["label", "text"], sample, (list(map(split, rows)) for rows in table.later))
