"""The texts that a model is run on, as plain lines or as columns of a table, and its answers beside them."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, Any

from padless.core.errors import PadlessError
from padless.data.columns import Columns, as_list, find_texts, read_text_table
from padless.data.lines import File, read_blocks
from padless.data.rows import Row, plain_name
from padless.data.spreadsheet import write_rows
from padless.data.tables import is_table
from padless.data.tokenizer import Text

ROWS_AT_ONCE = 4096


class Inputs:
    """A file is a table if its name ends like one, if columns are named, or if pairs are needed."""

    def __init__(
        self,
        file: File | None,
        text: Columns,
        encoding: str | None,
        *,
        usual: Sequence[str] = (),
        pairs: bool = False,
    ) -> None:
        """`usual` are the text columns to take if the table has them and none are named."""
        self.file, self.encoding, self.table = file, encoding, None
        if text or pairs or is_table(file):
            self.table = read_text_table(file, [*as_list(text), *usual], encoding)
            has_usual = self.table.has_header and set(map(plain_name, usual)) <= set(
                map(plain_name, self.table.columns)
            )
            self.places = find_texts(self.table, text or (usual if has_usual else None))

    def single(self, verb: str) -> "Inputs":
        """Itself, for a command that takes no pairs."""
        if self.table and len(self.places) > 1:
            raise PadlessError(f"{verb} takes one column. Name it with --text. {self.table.listing()}")
        return self

    def blocks(self) -> Iterator[tuple[list[Row], list[Text]]]:
        """As they arrive: rows, which plain lines lack, and texts."""
        if self.table is None:
            for lines in read_blocks(self.file, self.encoding):
                yield [], list(lines)
            return
        remaining, (first, *second) = self.table.rows(), self.places
        while rows := list(islice(remaining, ROWS_AT_ONCE)):
            yield (
                rows,
                [(row.cells[first], row.cells[second[0]]) if second else row.cells[first] for row in rows],
            )


class Answers:
    """Writes each input's answers in the input's own form: JSON Lines, a table, or tab-separated lines."""

    def __init__(self, inputs: Inputs, names: Sequence[str], out: IO[str]) -> None:
        table, self.out = inputs.table, out
        self.names = list(names)
        while table and set(self.names) & set(table.columns):
            self.names = [f"new_{name}" for name in self.names]
        self.separator = table.separator if table else "\t"
        self.is_json = bool(table and table.sample[0].record is not None)
        if table and table.has_header and not self.is_json:
            write_rows(out, [[*table.columns, *self.names]], self.separator)

    def write(self, rows: list[Row], answers: Sequence[Sequence[Any]]) -> None:
        answered = zip(rows or [Row(0, [])] * len(answers), answers, strict=True)
        if self.is_json:
            for row, answer in answered:
                record = (row.record or {}) | dict(zip(self.names, answer, strict=True))
                print(json.dumps(record, ensure_ascii=False), file=self.out)
        else:
            write_rows(self.out, ([*row.cells, *answer] for row, answer in answered), self.separator)
        self.out.flush()
