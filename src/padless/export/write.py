"""Exporting any task's model: write its graphs, check them, and only then let them be seen."""

from typing import Any

from padless.core.checkpoint import TOKENIZER, Folder
from padless.core.errors import PadlessError
from padless.export import series, text
from padless.export.folder import staged, write_manifest

TOLERANCE = 1e-4
CONTENTS = {"translate": text.translator, "forecast": series.forecaster}


def write_export(model: Any, folder: Folder, overwrite: bool) -> dict[str, Any]:
    graphs, tokenizer, facts = CONTENTS.get(model.verb, text.encoder)(model)
    with staged(folder, overwrite) as stage:
        differences = {}
        for name, graph in graphs.items():
            graph.write(stage / name)
            differences[name] = difference = graph.largest_difference(stage / name, model.machine.threads)
            if not difference <= TOLERANCE:
                raise PadlessError(
                    f"ONNX Runtime's answers from {name} differ from padless's by {difference:.2g}, which is "
                    f"more than {TOLERANCE:g}, so nothing was written."
                )
        if tokenizer is not None:
            (stage / TOKENIZER).write_text(tokenizer, "utf-8")
        return write_manifest(stage, {"task": model.verb} | facts | {"largest_difference": differences})
