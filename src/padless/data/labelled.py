"""Texts with a label each, from a table, from "label text" lines, or from lists."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from padless.core.errors import PadlessError, notify
from padless.data.columns import Columns, as_list, find_texts_and_label, read_text_table
from padless.data.pairs import check_inputs, tidy
from padless.data.tables import Row, Table
from padless.data.tokenizer import Text


@dataclass
class Labelled:
    name: str
    texts: list[Text]
    labels: list[str]
    lines: list[int]
    columns: list[str] = field(default_factory=list)  # the names of the texts' columns, then of the label's

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, chosen: Any) -> "Labelled":
        texts, labels, lines = ([items[n] for n in chosen] for items in (self.texts, self.labels, self.lines))
        return Labelled(self.name, texts, labels, lines, self.columns)


def label_key(label: str) -> str:
    """What spellings of one label share: "Spam" and "spam", or 1 and a spreadsheet's 1.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", label.casefold())


def distinct_labels(labels: list[str]) -> list[str]:
    """Each label in its commonest spelling, in order."""
    commonest = {label_key(label): label for label, _ in reversed(Counter(labels).most_common())}
    return [commonest[key] for key in sorted(commonest)]


def read_labelled(
    source: Any,
    labels: Any = None,
    *,
    text: Columns = None,
    label: str | None = None,
    encoding: str | None = None,
    strict: bool = False,
    usual: Sequence[str] = (),
) -> Labelled:
    """`source` is a table; or, with `labels`, a list of texts or of pairs.

    `usual` are the columns, texts then label, to take if the table has them and none are named.
    """
    if labels is not None:
        texts, names = check_inputs(source), ["" if one is None or one != one else str(one) for one in labels]
        if len(texts) != len(names):
            raise PadlessError(f"there are {len(texts):,} texts but {len(names):,} labels")
        found = Labelled("the lists", texts, list(map(tidy, names)), list(range(1, len(texts) + 1)))
    else:
        table = read_text_table(source, [*as_list(text), *as_list(label), *usual], encoding)
        if usual and set(usual) <= set(table.columns):
            text, label = text or usual[:-1], label or usual[-1]
        found = _from_table(table, text, label)
    found.texts = [tidy(one) if isinstance(one, str) else tuple(map(tidy, one)) for one in found.texts]
    whole = [n for n in range(len(found)) if found.labels[n] and any(found.texts[n])]
    if not whole:
        raise PadlessError(f"{found.name}: no row has both a text and a label")
    if lacking := sorted(set(found.lines) - {found.lines[n] for n in whole}):
        what = f"{len(lacking):,} row(s) with no text or no label, from line {lacking[0]} on"
        if strict:
            raise PadlessError(f"{found.name}: {what}")
        notify(f"{found.name}: skipped {what}")
    return found.take(whole)


def _from_table(table: Table, text: Columns, label: str | None) -> Labelled:
    if len(table.columns) == 1:
        table = _split_off_labels(table)
        text, label = "text", "label"
    places, label_place = find_texts_and_label(table, text, label)
    rows = list(table.rows())
    texts: list[Text] = [
        row.cells[places[0]] if len(places) == 1 else [row.cells[n] for n in places] for row in rows
    ]
    labels = [tidy(row.cells[label_place]).removeprefix("__label__") for row in rows]
    columns = [table.columns[place] for place in (*places, label_place)]
    return Labelled(table.name, texts, labels, [row.line for row in rows], columns)


def _split_off_labels(table: Table) -> Table:
    if table.has_header:
        raise PadlessError(f"{table.name} has one column, and needs a text and a label. {table.listing()}")
    rows = [Row(row.line, [*row.cells[0].split(None, 1), ""][:2]) for row in table.rows()]
    if several := next((row for row in rows if row.cells[1].startswith("__label__")), None):
        raise PadlessError(f"{table.name}, line {several.line}: more than one label. Give each text one.")
    return Table(table.name, ["label", "text"], rows, iter([]))
