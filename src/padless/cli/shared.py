"""The options and the output that several commands share."""

import json
from typing import Annotated, Any

from typer import Argument, Option

Model = Annotated[str, Argument(help="A model's folder.", show_default=False)]
Precision = Annotated[str, Option(help="auto, float32, bfloat16 or int8.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda. [default: a GPU if there is one]")]
Threads = Annotated[int | None, Option(help="How many cores to use. [default: all]")]
Encoding = Annotated[str | None, Option(help="Such as cp1252. UTF-8, -16 and -32 need no naming.")]
Strict = Annotated[bool, Option("--strict", help="Stop at a line that would be skipped, split or cut.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]


def show(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result))
        return
    width = max(map(len, result))
    for name, value in result.items():
        if isinstance(value, dict):
            value = ", ".join(f"{key}: {item}" for key, item in value.items()) or "none"
        print(f"{name:<{width}}  {value}")
