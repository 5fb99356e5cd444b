"""Exporting any task's model: write its graphs, check them, and only then let them be seen."""

from typing import Any

from padless.checkpoint import TOKENIZER, Folder
from padless.errors import PadlessError
from padless.export import series, text
from padless.export.check import difference_from_verb
from padless.export.folder import staged, write_manifest
from padless.export.graph import Contents
from padless.tasks.classify.model import Classifier
from padless.tasks.embed.model import Embedder
from padless.tasks.forecast.model import Forecaster
from padless.tasks.model import TaskModel
from padless.tasks.tag.model import Tagger
from padless.tasks.translate.model import Translator

TOLERANCE = 1e-4


def write_export(model: TaskModel, folder: Folder, overwrite: bool) -> dict[str, Any]:
    if (model.machine.device, model.machine.precision) != ("cpu", "float32"):  # as the graphs will run
        model = type(model)(model.saved, precision="float32", device="cpu", threads=model.machine.threads)
    graphs, tokenizer, facts = _contents(model)
    with staged(folder, overwrite) as stage:
        differences = {}
        for name, graph in graphs.items():
            graph.write(stage / name)
            differences[name] = _small(graph.largest_difference(stage / name, model.machine.threads), name)
        if tokenizer is not None:  # a forecaster's graph was held to its forecasts already
            (stage / TOKENIZER).write_text(tokenizer, "utf-8")
            differences[model.verb] = _small(difference_from_verb(model, stage, facts), "texts")
        return write_manifest(stage, {"task": model.verb} | facts | {"largest_difference": differences})


def _contents(model: TaskModel) -> Contents:
    match model:
        case Translator():
            return text.translator(model)
        case Classifier() | Embedder() | Tagger():
            return text.encoder(model)
        case Forecaster():
            return series.forecaster(model)
    raise PadlessError(f"padless cannot export a {type(model).__name__}")


def _small(difference: float, source: str) -> float:
    if not difference <= TOLERANCE:
        raise PadlessError(
            f"ONNX Runtime's answers from {source} differ from padless's by {difference:.2g}, which is more "
            f"than {TOLERANCE:g}, so nothing was written."
        )
    return difference
