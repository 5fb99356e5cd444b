"""A TOML file of settings, to a flat dict."""

import re
import tomllib
from collections.abc import Callable, Iterator

from padless.data.files.lines import File, read_lines
from padless.errors import PadlessError

Settings = dict[str, object]


def read_settings(path: File, check: Callable[[Settings, str], object]) -> Settings:
    """Sections only group settings. `check` is given each setting alone, and its place to start a message."""
    lines = read_lines(path)
    try:
        table = tomllib.loads("\n".join([*lines, ""]))
    except tomllib.TOMLDecodeError as error:
        raise PadlessError(
            f"{path} is not valid TOML: {error}. Write one setting a line, with plain spaces and quotes, "
            'such as dropout = 0.1, gated = true or positions = "rotary".'
        ) from None
    settings: Settings = {}
    for name, value in _flat(table):
        assignment = rf"[^#]*\b{re.escape(name)}\W*="
        numbers = [number for number, line in enumerate(lines, 1) if re.match(assignment, line)]
        where = f"{path}, line {numbers[-1]}: " if numbers else f"{path}: "
        if name in settings:
            raise PadlessError(f"{where}{name} is set twice. Keep one.")
        check({name: value}, where)
        settings[name] = value
    return settings


def _flat(table: Settings) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        yield from _flat(value) if isinstance(value, dict) else [(key, value)]
