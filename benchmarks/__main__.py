"""python -m benchmarks [NAME ...] --data DIR [--isa avx2] [--cases TEXT] [--json]"""

import argparse
import json
import re
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import isa

MODULES = {
    "train": "train",
    "translate": "translate",
    "embed": "embed",
    "fine-tune": "fine_tune",
    "forecast": "forecast",
    "command": "command",
    "corpus": "corpus",
    "torch": "torch_layers",
    "keras": "keras_layers",
    "gpu": "gpu",
}
COLUMNS = "case", "unit", "ours", "peer", "theirs", "ratio", "quality", "peak_mb", "share_of_limit"


def cell(value: object) -> str:
    if isinstance(value, dict):  # ours, then the peer's
        return " / ".join(map(cell, value.values()))
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
    return "" if value is None else str(value)


def print_table(rows: list[dict]) -> None:
    lines = [COLUMNS, *([cell(row.get(column)) for column in COLUMNS] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Run nothing else meanwhile.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODULES)}; by default all")
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds the data sets")
    parser.add_argument("--json", action="store_true", help="print one object; its ratio is the main case's")
    parser.add_argument("--isa", choices=["avx2"], help="hold padless and every peer to these instructions")
    parser.add_argument("--cases", default="", help="a regular expression for the names of the cases to run")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - MODULES.keys():
        parser.error(f"no benchmark is called {unknown.pop()}")
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")
    if arguments.isa:
        isa.hold_to_avx2()
    print(isa.processor() + (", held to AVX2" if arguments.isa else ""), file=sys.stderr)
    import_module("benchmarks.measure").WANTED = re.compile(arguments.cases)
    results = {
        name: import_module(f"benchmarks.{MODULES[name]}").run(arguments.data.absolute())
        for name in arguments.names or MODULES
    }
    if arguments.json:
        print(json.dumps(results.popitem()[1] if len(results) == 1 else results))
    else:
        print_table([row for result in results.values() for row in result["rows"]])


if __name__ == "__main__":
    main()
