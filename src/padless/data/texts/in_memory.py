"""Texts that a program holds, in a list, an iterator, an array or a Series, as strings or pairs of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from padless.data.tables.rows import as_cell
from padless.errors import PadlessError

Text = str | Sequence[str]  # one text, or a pair

FORMS = "a string, a list, an array or a Series of strings, a table, or a file"


def is_array(source: object) -> bool:
    """NumPy's, a tensor, or one column of pandas, polars or Arrow: known by its methods, with no import."""
    return any(hasattr(type(source), method) for method in ("tolist", "to_list", "to_pylist"))


def values_of(source: Any, name: str, forms: str = FORMS) -> Iterable[Any]:
    """The items of anything that has them in an order, as Python's own values."""
    if isinstance(source, bytes | bytearray | memoryview):
        raise PadlessError(f"{name} is bytes. Decode it, or give it as a file: io.BytesIO(...).")
    if isinstance(source, set | frozenset):
        raise PadlessError(f"{name} is a set, which has no order. Give a list, such as sorted(...).")
    if getattr(source, "ndim", 1) != 0 and not isinstance(source, str | Mapping):
        for method in "to_pylist", "to_list", "tolist":
            if hasattr(type(source), method):
                return getattr(source, method)()
        if hasattr(source, "__array__") and hasattr(source, "numpy"):  # TensorFlow
            return source.numpy().tolist()
        if isinstance(source, Iterable) or hasattr(source, "__getitem__"):
            return source
    raise PadlessError(f"{name} should be {forms}, not {source!r:.60}")


def cells_as_texts(values: Sequence[Any], name: str) -> list[Any]:
    """An array's values as a table would give them: a gap is blank, and a number among texts is a text."""

    def convert(value: Any) -> Any:
        if not isinstance(value, Iterable):
            return as_cell(value)
        return tuple(map(convert, value)) if not isinstance(value, str) and _is_row(value) else value

    def is_number(value: Any) -> bool:
        if isinstance(value, list):
            return bool(value) and all(map(is_number, value))
        return not isinstance(value, Iterable)

    if all(map(is_number, values)) and any("".join(convert(value)) for value in values):
        raise PadlessError(
            f"{name} holds values such as {values[0]!r:.60}, and no strings. Give the column of texts; "
            "if these are meant as texts, turn them into strings."
        )
    return list(map(convert, values))


def checked_inputs(values: Iterable[Any], name: str) -> Iterator[Text]:
    """Each is a text or a pair. A row of one cell, as a database gives, is that cell's text."""
    for number, value in enumerate(values):
        if isinstance(value, str):
            yield value if value.isascii() else _checked(value, name, number)
        elif not _is_row(value):
            yield _checked(value, name, number)
        elif len(value) in (1, 2):
            texts = tuple(_checked(text, name, number) for text in value)
            yield texts if len(texts) == 2 else texts[0]
        else:
            raise PadlessError(
                f"{name}[{number}] has {len(value):,} items, and should be a text or a pair of texts: "
                f"{value!r:.60}. If they are words, join them into one string."
            )


def check_texts(texts: Iterable[object], name: str) -> list[str]:
    return [_checked(text, name, number) for number, text in enumerate(texts)]


def _is_row(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return True
    has_one_axis = hasattr(value, "__len__") and len(getattr(value, "shape", [0])) == 1
    return has_one_axis and not isinstance(value, bytes | Mapping | set | frozenset)


def _checked(text: object, name: str, number: int) -> str:
    if not isinstance(text, str):
        if isinstance(text, bytes):
            mend = "Decode it."
        else:
            mend = "Turn it into one." if as_cell(text) else 'Put "" for a missing text.'
        raise PadlessError(f"{name}[{number}] is {text!r:.60}, not a string. {mend}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise PadlessError(f"{name}[{number}] holds half of a surrogate pair: {text!r:.60}") from None
    return text
