"""Line-aligned texts, from files or from lists."""

import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from padless.core.errors import PadlessError
from padless.data.lines import File, read_lines

Texts = File | Iterable[str]


@dataclass
class Column:
    """Texts, and what to call them in a message."""

    name: str
    texts: list[str]


def tidy(text: str) -> str:
    """Without outer spaces, and with each accented letter spelled the one way."""
    return unicodedata.normalize("NFC", text.strip())


def check_texts(texts: Iterable[Any], name: str) -> list[str]:
    listed = list(texts)
    for number, text in enumerate(listed):
        if not isinstance(text, str):
            raise PadlessError(f"{name}[{number}] is {text!r:.60}, not a string")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise PadlessError(f"{name}[{number}] holds half of a surrogate pair: {text!r:.60}") from None
    return listed


def check_inputs(inputs: Iterable[Any]) -> list[Any]:
    """Each is a text, or a pair of texts."""
    if isinstance(inputs, str | os.PathLike):
        raise PadlessError(f"expected a list of texts, not the single {inputs!r:.60}")
    listed = [one if isinstance(one, str) or not isinstance(one, Iterable) else tuple(one) for one in inputs]
    for side in 0, 1:
        check_texts(
            (one[side] if isinstance(one, tuple) and len(one) == 2 else one for one in listed), "texts"
        )
    return listed


def read_aligned(given: dict[str, Texts], encoding: str | None = None) -> list[Column]:
    """Columns of equal length. The keys name those that are not files."""
    columns = []
    for name, texts in given.items():
        if isinstance(texts, str | os.PathLike):
            column = Column(str(texts), [tidy(line) for line in read_lines(texts, encoding)])
        else:
            column = Column(name, [tidy(text) for text in check_texts(texts, name)])
        if not any(column.texts):
            raise PadlessError(f"{column.name} is empty. It should hold one text a line.")
        columns.append(column)
    shortest = min(columns, key=lambda column: len(column.texts))
    count = len(shortest.texts)
    for column in columns:
        if any(column.texts[count:]):  # spare empty lines at the end shift nothing
            raise PadlessError(
                f"{column.name} has {len(column.texts):,} lines but {shortest.name} has {count:,}. "
                "Line n of one must go with line n of the other."
            )
    return [Column(column.name, column.texts[:count]) for column in columns]
