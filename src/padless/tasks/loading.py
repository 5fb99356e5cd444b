"""Opening a model for the task that it serves."""

from typing import Any

import padless
from padless.checkpoint import Folder
from padless.errors import PadlessError, notify
from padless.pretrained import open_model

TASKS = {
    "translate": "Translator",
    "classify": "Classifier",
    "tag": "Tagger",
    "embed": "Embedder",
    "forecast": "Forecaster",
}


def load(
    model: Folder, *, precision: str = "auto", device: str | None = None, threads: int | None = None
) -> Any:
    """A Translator, Classifier, Tagger, Embedder or Forecaster, from a folder or a Hugging Face name.

    `precision` is auto, float32, bfloat16, int16 or int8. The default device is a GPU, if there is one.
    """
    saved = open_model(model)
    if (verb := saved.task_name) is None:
        raise PadlessError(
            f"{model} holds a bare {saved.config.kind}, which serves no task. Open it with "
            "padless.torch.load or padless.keras.load."
        )
    if verb not in TASKS:
        raise PadlessError(
            f"{model} is a model for {verb!r}, a task that this padless lacks. Upgrade padless."
        )
    if saved.config.training.get("ended_by", "") is None:
        step = saved.config.training.get("steps")
        notify(f"{model} is from step {step} of an unfinished run, and is not yet calibrated or scored")
    task = getattr(padless, TASKS[verb])  # imports that task alone
    return task(saved, model, precision=precision, device=device, threads=threads)
