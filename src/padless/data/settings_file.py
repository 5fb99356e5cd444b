"""A TOML file of settings, as people type it, to a flat dict."""

import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from padless.core.errors import PadlessError
from padless.data.lines import File, read_lines


def read_settings(path: File, check: Callable[[dict[str, Any], str], object]) -> dict[str, Any]:
    """Sections only group settings. `check` is given each setting alone, and its place to start a message."""
    # Text copied from a web page has no-break spaces.
    lines = [unicodedata.normalize("NFKC", line) for line in read_lines(path)]
    try:
        table = tomllib.loads("\n".join([*lines, ""]))
    except tomllib.TOMLDecodeError as error:
        raise PadlessError(
            f"{path} is not valid TOML: {error}. Write one setting a line, such as "
            'dropout = 0.1, gated = true or positions = "rotary".'
        ) from None
    settings: dict[str, Any] = {}
    for key, value in _flat(table):
        name, assignment = re.sub("[- ]", "_", key.lower()), rf"[^#]*\b{re.escape(key)}\W*="
        numbers = [number for number, line in enumerate(lines, 1) if re.match(assignment, line)]
        where = f"{path}, line {numbers[-1]}: " if numbers else f"{path}: "
        if name in settings:
            raise PadlessError(f"{where}{name} is set twice. Keep one.")
        settings[name] = _as_meant(value)
        check({name: settings[name]}, where)
    return settings


def _flat(table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _flat(value) if isinstance(value, dict) else [(key, value)]


def _as_meant(value: Any) -> Any:
    """A choice may be in capitals, a number in quotes, and a count written as 1e4."""
    if isinstance(value, str):
        value = value.strip().lower()
        with suppress(tomllib.TOMLDecodeError):
            value = tomllib.loads(f"value = {value}")["value"]
    return int(value) if isinstance(value, float) and value.is_integer() else value
