"""The one door by which texts come in, from Python and from the command line.

    Inputs.to_run(texts, text)      for a verb that runs a model: a `str` is a text
    Inputs(source, text, encoding)  for training, scoring and commands: a `str` names a file, None is stdin

Both take a list or any other sequence, an iterator, an array of shape (n,), (n, 1) or (n, 2), a Series, a
data frame, a dict of columns, a list of records, a `Path` and an open file, and refuse anything else with a
`PadlessError`. Each row gives one text, or one pair; a gap in a column is a blank text. Texts come as they
were written, and `pairs.tidy` is the caller's to apply. They can be read once, in any of three ways:

    for text in inputs: ...                  one at a time
    for text in inputs.strings(verb): ...    the same, refusing pairs
    for rows, texts in inputs.blocks(): ...  as they arrive, for a caller that answers as it goes
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any, cast

from padless.data.files.arrival import as_they_arrive, in_lists
from padless.data.files.lines import is_file, name_of, read_blocks
from padless.data.tables.read import is_table
from padless.data.tables.rows import Row, Table, plain_name
from padless.data.tables.spreadsheet import write_rows
from padless.data.texts.columns import TEXT_NAMES, Columns, read_text_table
from padless.data.texts.in_memory import FORMS, Text, cells_as_texts, checked_inputs, is_array, values_of
from padless.data.texts.text_columns import TextColumns, column_names
from padless.errors import PadlessError

TEXTS_AT_ONCE = 4096

Source = object  # any of the forms above; most are known by their methods, and share no type


class Inputs:
    """A file is a table if its name ends like one, if columns are named, or if pairs are needed."""

    def __init__(
        self,
        source: Source,
        text: Columns = None,
        encoding: str | None = None,
        *,
        usual: Sequence[str] = (),
        pairs: bool = False,
        ranks: bool = False,
        role: str = "texts",
    ) -> None:
        """`text` names a table's column, or two for pairs. Messages call what is not a file by its `role`.

        With none named, `usual` are taken if the table has them: those that the model was trained on. `pairs`
        says that the model needs two columns, and `ranks` that it prefers a query and a passage.
        """
        self.name = role
        self.table: Table | None = None
        self.places: list[int] = []  # of the table's text columns
        self._source, self._encoding = source, encoding
        self._columns = TextColumns(column_names(text), usual, pairs, ranks)
        self._values: Iterable[Any] | None = None  # unless it is a file or a table
        self._verb_without_pairs: str | None = None
        if isinstance(source, list | tuple):  # first, so that one short text is quick
            if source and isinstance(source[0], Mapping):
                self.table = self._open_table(source)
            else:
                self._values = source
        elif is_file(source):
            self.name = name_of(source)
            if self._columns.named or pairs or is_table(source):
                self.table = self._open_table(source)
        elif not is_frame(source):
            _refuse_a_row(source, role)
            values = values_of(source, role)
            self._values = cells_as_texts(list(values), role) if is_array(source) else values
        elif _has_rows(source):
            self.table = self._open_table(source)
        else:
            self._values = []

    @classmethod
    def to_run(cls, texts: Source, text: Columns = None, encoding: str | None = None, **how: Any) -> "Inputs":
        """If `texts` is a `str`, the verb gives its one answer and not a list."""
        if texts is None:
            raise PadlessError(f"texts should be {FORMS}, not None")
        return cls([texts] if isinstance(texts, str) else texts, text, encoding, **how)

    def single(self, verb: str) -> "Inputs":
        """Itself, for a verb that takes no pairs."""
        self._verb_without_pairs = verb
        if self.table:
            self._refuse_two_columns(self.table)
        return self

    @property
    def columns(self) -> list[str]:
        """The names of those that the texts are taken from. Of records, they are known once one is read."""
        return list(self._columns.named) if self.places else []

    def strings(self, verb: str) -> Iterator[str]:
        return cast(Iterator[str], iter(self.single(verb)))

    def string_blocks(self, verb: str) -> Iterator[tuple[list[Row], list[str]]]:
        return cast(Iterator[tuple[list[Row], list[str]]], self.single(verb).blocks())

    def __iter__(self) -> Iterator[Text]:
        if self._values is None:
            return chain.from_iterable(texts for _, texts in self.blocks())
        values, are_records = _peek_for_records(self._values)
        return self._texts_of(self._open_table(values).rows()) if are_records else self._checked(values)

    def blocks(self) -> Iterator[tuple[list[Row], list[Text]]]:
        """A table's rows, if there is one, and the texts. No block waits for input that is slow to come."""
        if self.table:
            return ((rows, list(self._texts_of(rows))) for rows in self.table.blocks())
        if self._values is None:
            assert is_file(self._source)
            return (([], list(lines)) for lines in read_blocks(self._source, self._encoding))
        if isinstance(self._values, Sized):
            return (([], texts) for texts in in_lists(self, TEXTS_AT_ONCE))
        return (([], texts) for texts in self._arriving(self._values))

    def _arriving(self, given: Iterable[Any]) -> Iterator[list[Text]]:
        values, are_records = _peek_for_records(given)
        if not are_records:
            yield from as_they_arrive(self._checked(values), TEXTS_AT_ONCE)
            return
        for records in as_they_arrive(values, TEXTS_AT_ONCE):
            yield list(self._texts_of(self._open_table(records).rows()))

    def _open_table(self, source: Source) -> Table:
        table = read_text_table(source, self._columns.expected(), self._encoding)
        self.places = self._columns.find(table)
        # The first records of a stream settle the columns for those that follow.
        self._columns = replace(self._columns, named=[table.columns[place] for place in self.places])
        self._refuse_two_columns(table)
        return table

    def _refuse_two_columns(self, table: Table) -> None:
        if (verb := self._verb_without_pairs) and len(self.places) > 1:
            raise PadlessError(f"{verb} takes one column. Name it with --text. {table.listing()}")

    def _texts_of(self, rows: Iterable[Row]) -> Iterator[Text]:
        first, *second = self.places
        if second:
            return ((row.cells[first], row.cells[second[0]]) for row in rows)
        return (row.cells[first] for row in rows)

    def _checked(self, values: Iterable[Any]) -> Iterator[Text]:
        for number, text in enumerate(checked_inputs(values, self.name)):
            if self._columns.named:
                raise PadlessError(f"{self.name} is not a table, so it has no column to name")
            if (verb := self._verb_without_pairs) and not isinstance(text, str):
                raise PadlessError(f"{verb} takes single texts, and {self.name}[{number}] is {text!r:.60}")
            yield text


def is_frame(source: Source) -> bool:
    """Whether it has named columns: a data frame, a dict of columns, a structured array or the like."""
    if isinstance(source, Mapping) or getattr(getattr(source, "dtype", None), "names", None):
        return True
    has_names = (hasattr(type(source), name) or hasattr(source, name) for name in ("columns", "column_names"))
    return getattr(source, "ndim", 2) == 2 and any(has_names)


def peek_for_table(source: Source, role: str) -> tuple[Source, bool]:
    """What to read in the place of `source`, and whether it is a file, a frame or records."""
    if source is None:
        raise PadlessError(f"{role} should be a file, a table or a list, not None")
    if is_file(source) or is_frame(source):
        return source, True
    values, are_records = _peek_for_records(values_of(source, role))
    return values if are_records or not isinstance(source, Sized) else source, are_records


def _refuse_a_row(source: object, role: str) -> None:
    """pandas gives a row as a Series too. Its index has the columns' names, and its name is the row's."""
    index, name = getattr(source, "index", None), getattr(source, "name", None)
    if getattr(index, "inferred_type", None) != "string" or getattr(index, "name", None) is not None:
        return
    columns = list(cast(Iterable[str], index))
    has_text_column = any(plain_name(column) in TEXT_NAMES for column in columns)
    is_row = not isinstance(name, str | None) or (
        has_text_column and plain_name(name or "") not in TEXT_NAMES
    )
    if is_row and len(columns) > 1:
        raise PadlessError(
            f"{role} looks like one row of a data frame, with the columns {', '.join(columns):.60}. Give its "
            "text, or the row as a frame: frame.iloc[[0]]. If each value is a text, give .tolist()."
        )


def _has_rows(frame: Source) -> bool:
    if isinstance(frame, Mapping):
        return not all(map(_is_empty, frame.values()))
    return not _is_empty(frame)


def _is_empty(values: object) -> bool:
    is_listed = isinstance(values, Sized) and not isinstance(values, str) and getattr(values, "ndim", 1) > 0
    return is_listed and len(cast(Sized, values)) == 0


def _peek_for_records(values: Iterable[Any]) -> tuple[Iterator[Any], bool]:
    """All the values, and whether they are dicts."""
    remaining = iter(values)
    first = list(islice(remaining, 1))
    return chain(first, remaining), any(isinstance(value, Mapping) for value in first)


class Answers:
    """Writes each input's answers in the input's own form: JSON Lines, a table, or tab-separated lines."""

    def __init__(self, inputs: Inputs, names: Sequence[str], out: IO[str]) -> None:
        """`names` are those of the columns to add."""
        table, self.inputs, self.out = inputs.table, inputs, out
        self.names = list(names)
        while table and set(self.names) & set(table.columns):
            self.names = [f"new_{name}" for name in self.names]
        self.separator = table.separator if table else "\t"
        self.is_json = table is not None and any(row.record is not None for row in table.sample)
        if table and table.has_header and not self.is_json:
            write_rows(out, [[*table.columns, *self.names]], self.separator)

    def write(self, rows: list[Row], answers: Sequence[Sequence[object]]) -> None:
        """Plain lines have no rows, and give their answers alone."""
        answered = zip(rows or [Row(0, [])] * len(answers), answers, strict=True)
        if self.is_json:
            for row, answer in answered:
                record = (row.record or {}) | dict(zip(self.names, answer, strict=True))
                print(json.dumps(record, ensure_ascii=False), file=self.out)
        else:
            write_rows(self.out, ([*row.cells, *answer] for row, answer in answered), self.separator)
        self.out.flush()

    def write_in_place(self, rows: list[Row], texts: Sequence[str]) -> None:
        """Each text takes the place of its line, or of its row's text."""
        if self.inputs.table is None:
            self.out.write("".join(" ".join(text.splitlines()) + "\n" for text in texts))
            self.out.flush()
            return
        (place,), (column,) = self.inputs.places, self.inputs.columns
        changed = [
            row._replace(
                cells=[*row.cells[:place], text, *row.cells[place + 1 :]],
                record=(row.record or {}) | {column: text} if text else row.record,
            )
            for row, text in zip(rows, texts, strict=True)
        ]
        self.write(changed, [[] for _ in changed])
