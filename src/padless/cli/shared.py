"""The options and the output that several commands share."""

import inspect
import json
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

Model = Annotated[str, Argument(help="A folder or a Hugging Face name.", show_default=False)]
Precision = Annotated[str, Option(help="auto, float32, bfloat16, int16 or int8.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda. [default: a GPU if there is one]")]
Threads = Annotated[int | None, Option(help="How many cores to use. [default: all]")]
Encoding = Annotated[str | None, Option(help="Such as cp1252. UTF-8, -16 and -32 need no naming.")]
Text = Annotated[list[str] | None, Option(metavar="COLUMN", help="The column of texts; twice for pairs.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The column of labels or scores.")]
Strict = Annotated[bool, Option("--strict", help="Stop at a line that would be skipped, split or cut.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]


def with_options(*shared: Callable[..., None]) -> Callable[[Any], Any]:
    """Gives a command the parameters of each of `shared` in the place of its `**` one."""

    def decorate(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        added = [one for function in shared for one in inspect.signature(function).parameters.values()]
        command.__signature__ = inspect.Signature(
            [*own, *(one.replace(kind=one.KEYWORD_ONLY) for one in added)]
        )
        for function in shared:
            command.__annotations__ |= function.__annotations__
        return command

    return decorate


def show(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result))
        return
    width = max(map(len, result))
    for name, value in result.items():
        print(f"{name:<{width}}  " + ("\n" + " " * (width + 2)).join(map(_plain, _listed(value))))


def _listed(value: Any) -> list[Any]:
    return (value or [None]) if isinstance(value, list) else [value]


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {item}" for key, item in value.items()) or "none"
    return "none" if value is None else str(value)
