"""Opening a model for the task that it serves."""

from typing import Any

import padless
from padless.core.checkpoint import Checkpoint, Folder
from padless.core.errors import PadlessError
from padless.pretrained import open_model


def load(
    model: Folder, *, precision: str = "auto", device: str | None = None, threads: int | None = None
) -> Any:
    """A Translator, Classifier, Tagger, Embedder or Forecaster, from a folder or a Hugging Face name.

    `precision` is auto, float32, bfloat16 or int8. The default device is a GPU if any, else every core.
    """
    saved = open_model(model)
    task = getattr(padless, _task_of(saved, model))  # imports that task alone
    return task(saved, model, precision=precision, device=device, threads=threads)


def _task_of(saved: Checkpoint, model: Folder) -> str:
    kind, settings = saved.config.kind, saved.settings
    if kind == "Transformer":
        return "Translator"
    if kind == "TextEncoder" and settings.pooling != "none":
        return "Classifier" if settings.labels else "Embedder"
    if kind == "TextEncoder" and settings.labels:
        return "Tagger"
    if kind == "SeriesEncoder" and saved.config.task:
        return "Forecaster"
    raise PadlessError(
        f"{model} holds a bare {saved.config.kind}, which serves no task. Open it with "
        "padless.torch.load or padless.keras.load."
    )
