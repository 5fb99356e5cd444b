"""Tables that a program holds: data frames, Arrow tables, data sets, dicts of columns, and records."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain, islice
from typing import Any

from padless.data.files.arrival import in_lists
from padless.data.tables.rows import SAMPLE_LINES, Row, Table, as_cell
from padless.errors import PadlessError

FORMS = "a file, a data frame, a dict of columns or a list of records (dicts)"


def read_in_memory(name: str, source: Any) -> Table:
    """Each library's table is known by its methods, so that none has to be imported."""
    kind = type(source)  # a pandas frame itself has an attribute for each of its columns
    if hasattr(kind, "collect_schema") and hasattr(kind, "collect"):
        return read_in_memory(name, source.collect())
    if hasattr(kind, "iter_rows"):  # polars
        return _from_rows(name, source.columns, source.iter_rows())
    if hasattr(kind, "itertuples"):  # pandas, whose columns may share a name
        return _from_rows(name, source.columns, source.itertuples(index=False, name=None))
    if isinstance(source, Mapping):
        return _from_columns(name, source)
    if names := getattr(getattr(source, "dtype", None), "names", None):  # a structured array
        return _from_rows(name, names, source.tolist())
    # An Arrow table's `columns` are its arrays. A streamed data set has names, but gives only records.
    for attribute in "column_names", "columns":
        if (names := getattr(source, attribute, None)) is not None and _has_columns(source):
            return _from_columns(name, {column: source[column] for column in names})
    if isinstance(source, Iterable) and not isinstance(source, bytes | Set):
        return _from_records(name, source)
    raise PadlessError(f"expected {FORMS}, not a {kind.__name__}")


def _has_columns(source: object) -> bool:
    return hasattr(source, "__getitem__") and (hasattr(source, "__len__") or not isinstance(source, Iterable))


def _from_rows(name: str, columns: Iterable[object], rows: Iterable[Iterable[object]]) -> Table:
    numbered = (Row(line, list(map(as_cell, row))) for line, row in enumerate(rows, 1))
    return Table.of(name, list(map(str, columns)), in_lists(numbered, SAMPLE_LINES))


def _from_columns(name: str, given: Mapping[object, object]) -> Table:
    columns = {key: _values(key, column) for key, column in given.items()}
    lengths = {key: len(values) for key, values in columns.items()}
    if len(set(lengths.values())) > 1:
        raise PadlessError(f"the columns differ in length: {lengths}")
    return _from_rows(name, columns, zip(*columns.values(), strict=True))


def _values(key: object, column: Any) -> Sequence[object]:
    if hasattr(column, "column_names"):
        raise PadlessError(f"{key!r} is a whole table, not a column. Give that one alone: data[{key!r}].")
    is_single = not isinstance(column, Iterable) or getattr(column, "ndim", 1) == 0
    if is_single or isinstance(column, str | bytes | Mapping | Set):
        raise PadlessError(
            f"the column {key!r} is {column!r:.60}, not a list of values. "
            "Give a list for each column, or put a single record in a list."
        )
    for method in "to_pylist", "to_list":  # Arrow; polars and pandas
        if hasattr(column, method):
            return list(getattr(column, method)())
    # A tensor's items print as "tensor(1)". NumPy's print as they should, dates too.
    return list(column.tolist() if hasattr(column, "detach") else column)


def _from_records(name: str, source: Iterable[object]) -> Table:
    records = _checked(source)
    first = list(islice(records, SAMPLE_LINES))
    keys = list(dict.fromkeys(chain.from_iterable(first)))
    return _from_rows(name, keys, (map(record.get, keys) for record in chain(first, records)))


def _checked(records: Iterable[object]) -> Iterator[Mapping[object, object]]:
    for number, record in enumerate(records):
        if hasattr(record, "_asdict"):
            yield record._asdict()
        elif isinstance(record, Mapping):
            yield record
        else:
            raise PadlessError(f"expected {FORMS}, but item {number} is {record!r:.60}")
