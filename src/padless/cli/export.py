"""The command that writes a model for other runtimes."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import padless
from padless.cli.shared import Model, Threads


def export(
    model: Model,
    onnx: Annotated[Path, Option(metavar="DIR", help="Gets the graphs, and what it takes to run them.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export.")] = False,
    threads: Threads = None,
) -> None:
    """Write a model as ONNX, checked against ONNX Runtime."""
    from padless.export.folder import MANIFEST, check_exportable

    check_exportable(onnx, overwrite)  # before a model is downloaded
    loaded = padless.load(model, precision="float32", device="cpu", threads=threads)
    manifest = loaded.export_onnx(onnx, overwrite=overwrite)
    print(
        f"Wrote {', '.join(manifest['sha256'])} and {MANIFEST} to {onnx}. ONNX Runtime's answers differ from "
        f"padless's by at most {max(manifest['largest_difference'].values()):.1e}.",
        file=sys.stderr,
    )
