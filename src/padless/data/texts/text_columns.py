"""Which of a table's columns a model reads: those that are named, else those it knows, else the likeliest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from padless.data.tables.cells import are_prose
from padless.data.tables.rows import Table, plain_name
from padless.data.texts.columns import Columns, find_texts
from padless.errors import PadlessError

QUERY_NAMES = "query", "question"
PASSAGE_NAMES = "passage", "document", "doc", "answer", "context", "candidate", "text"


@dataclass(frozen=True)
class TextColumns:
    named: Sequence[str] = ()  # by the user
    usual: Sequence[str] = ()  # that the model was trained on
    pairs: bool = False  # the model needs two
    ranks: bool = False  # the model takes a query and a passage, if there are such

    def known(self, table: Table) -> list[str]:
        """The names to use, or none if the columns must be found by what they hold."""
        if self.named:
            return list(self.named)
        if has_columns(table, self.usual) and _could_be_texts(table, self.usual):
            return list(self.usual)
        if self.pairs or self.ranks:
            for names in product(QUERY_NAMES, PASSAGE_NAMES):
                if has_columns(table, names):
                    return list(names)
        if self.pairs and len(wordy := _wordy(table)) == 2:
            return [table.columns[place] for place in wordy]
        return []

    def expected(self) -> list[str]:
        """Names that help to spot a file's header."""
        ranking = [*QUERY_NAMES, *PASSAGE_NAMES] if self.pairs or self.ranks else []
        return [*self.named, *self.usual, *ranking]

    def find(self, table: Table) -> list[int]:
        known = self.known(table)
        if self.pairs and not known and len(table.columns) == 2:
            return [0, 1]
        places = find_texts(table, known)
        if self.pairs and len(places) == 1:
            raise PadlessError(
                f"this model was trained on pairs of texts. Name two columns of {table.name}, each with "
                f"--text. {table.listing()}"
            )
        return places


def column_names(columns: Columns | int) -> list[str]:
    """A data frame may call its columns by numbers."""
    if columns is None:
        return []
    return [str(columns)] if isinstance(columns, str | int) else list(map(str, columns))


def has_columns(table: Table, names: Sequence[str]) -> bool:
    plain = list(map(plain_name, table.columns))
    are_there = (table.columns.count(name) == 1 or plain.count(plain_name(name)) == 1 for name in names)
    return bool(names) and all(names) and all(are_there)


def _could_be_texts(table: Table, names: Sequence[str]) -> bool:
    """A number is only a place in a table that had no header, and this table may be laid out otherwise."""
    if not all(map(str.isdecimal, names)):
        return True
    wordy = _wordy(table)
    return not wordy or any(table.find(name) in wordy for name in names)


def _wordy(table: Table) -> list[int]:
    columns = zip(*(row.cells for row in table.sample), strict=True)
    return [place for place, cells in enumerate(columns) if are_prose(list(filter(str.strip, cells)))]
