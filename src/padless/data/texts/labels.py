"""Labels as people hold and spell them, as strings."""

import ast
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from padless.data.files.lines import is_file
from padless.data.tables.read import is_table
from padless.data.tables.rows import as_cell
from padless.data.texts.columns import read_text_table
from padless.data.texts.in_memory import values_of
from padless.data.texts.inputs import Inputs, Source, is_frame
from padless.errors import PadlessError

WHOLE_NUMBER = re.compile(r"([-+]?\d+)[.,]0+")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]000")
SCIENTIFIC = re.compile(r"[-+]?\d([.,]\d+)?e[-+]\d\d?")
# As a table holds a list: in JSON, or as Python prints one.
LIST_OF_ONE = re.compile(r"""\[\s*("(?:[^"\\]|\\["\\])*"|'(?:[^'\\]|\\['\\])*'|-?\d+(?:\.\d+)?|)\s*\]""")
LIST_OF_STRINGS = re.compile(r"""\[\s*["'].*["']\s*[,\s]\s*["'].*["']\s*\]""")
ONE_LABEL_EACH = "Give each text one label."


def label_key(label: str) -> str:
    """What spellings of one label share: "Spam" and "spam", or 1 and a spreadsheet's 1.0."""
    key = unicodedata.normalize("NFKC", label).casefold()
    if (whole := WHOLE_NUMBER.fullmatch(key)) and not THOUSANDS.fullmatch(key):
        return whole[1]
    if SCIENTIFIC.fullmatch(key):
        number = Decimal(key.replace(",", "."))
        return str(int(number)) if number == int(number) else str(float(number))
    return key


def distinct_labels(labels: Iterable[str]) -> list[str]:
    """Each label in its commonest spelling, in order."""
    commonest = {label_key(label): label for label, _ in reversed(Counter(labels).most_common())}
    return [commonest[key] for key in sorted(commonest)]


def label_in_cell(cell: str, name: str, line: int) -> str:
    label = cell.strip().removeprefix("__label__")
    if not label.startswith("["):
        return label
    if listed := LIST_OF_ONE.fullmatch(label):
        is_quoted = listed[1].startswith(("'", '"')) and listed[1].isprintable()
        return ast.literal_eval(listed[1]) if is_quoted else listed[1]
    if LIST_OF_STRINGS.fullmatch(label):
        raise PadlessError(f"{name}, line {line}: {label:.60} is several labels. {ONE_LABEL_EACH}")
    return label


def read_labels(source: Source, encoding: str | None) -> list[str]:
    """From a list, an array, a tensor, a Series, a table of one column, or a file with one on each line."""
    if is_file(source) and not is_table(source):
        return list(Inputs(source, encoding=encoding).strings("a file of labels"))
    if is_file(source) or is_frame(source):
        table = read_text_table(source, [], encoding)
        if len(table.columns) > 1:
            raise PadlessError(f"the labels should be one column. {table.listing()} {ONE_LABEL_EACH}")
        return [label_in_cell(row.cells[0], "the labels", row.line) for row in table.rows()]
    # As Python's floats, NumPy's float32 would gain digits.
    if isinstance(source, np.ndarray) and source.ndim > 0 and source.dtype.kind == "f":
        values: Iterable[object] = source
    else:
        values = values_of(source, "labels", "a list, an array or a Series")
    return [_as_label(value, number) for number, value in enumerate(values)]


def _as_label(value: Any, number: int) -> str:
    if isinstance(value, str | bool):
        return str(value)
    if not isinstance(value, np.generic | np.ndarray) and hasattr(value, "tolist"):
        return _as_label(value.tolist(), number)  # a tensor prints as "tensor(1)"
    if hasattr(value, "numpy"):  # TensorFlow's
        return _as_label(value.numpy(), number)
    if isinstance(value, bytes) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0:
        return as_cell(value)
    if isinstance(value, Mapping):
        raise PadlessError(f"labels[{number}] is {value!r:.60}, not a label. {ONE_LABEL_EACH}")
    if len(items := list(value)) > 1:
        raise PadlessError(
            f"labels[{number}] holds {len(items):,} values: {value!r:.60}. {ONE_LABEL_EACH} "
            "For one-hot rows, give labels.argmax(1)."
        )
    return _as_label(items[0], number) if items else ""
