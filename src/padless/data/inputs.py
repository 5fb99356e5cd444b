"""The texts that a model is run on, as plain lines or as columns of a table, and its answers beside them."""

import csv
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, Any

from padless.data.columns import NUMBER, Columns, as_list, find_texts, read_text_table
from padless.data.lines import File, read_blocks
from padless.data.tables import Row, is_table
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
            has_usual = self.table.has_header and set(usual) <= set(self.table.columns)
            self.places = find_texts(self.table, text or (usual if has_usual else None))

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
        self.csv = csv.writer(out, delimiter=table.separator if table else "\t", lineterminator="\n")
        if table and table.has_header and table.sample[0].record is None:
            self.csv.writerow(map(inert, [*table.columns, *self.names]))

    def write(self, rows: list[Row], answers: Sequence[Sequence[Any]]) -> None:
        for row, answer in zip(rows or [Row(0, [])] * len(answers), answers, strict=True):
            if row.record is None:
                self.csv.writerow(inert("" if cell is None else str(cell)) for cell in [*row.cells, *answer])
            else:
                print(
                    json.dumps(row.record | dict(zip(self.names, answer, strict=True)), ensure_ascii=False),
                    file=self.out,
                )
        self.out.flush()


def inert(cell: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    is_formula = (
        cell.lstrip().startswith(("=", "+", "-", "@")) and len(cell) > 1 and not NUMBER.fullmatch(cell)
    )
    return f"'{cell}" if is_formula else cell
