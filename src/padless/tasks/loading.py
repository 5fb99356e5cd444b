"""Opening a model for the task that it serves."""

from typing import Any

from padless.core.checkpoint import Checkpoint, Folder
from padless.core.errors import PadlessError
from padless.pretrained import open_model
from padless.tasks.classify import Classifier
from padless.tasks.embed import Embedder
from padless.tasks.model import TaskModel
from padless.tasks.tag import Tagger
from padless.tasks.translate.translator import Translator


def load(
    model: Folder, *, precision: str = "auto", device: str | None = None, threads: int | None = None
) -> Any:
    """A Translator, Classifier, Tagger or Embedder, from a folder or a Hugging Face name.

    `precision` is auto, float32, bfloat16 or int8. The default device is a GPU if any, else every core.
    """
    saved = open_model(model)
    return _task_of(saved, model)(saved, model, precision=precision, device=device, threads=threads)


def _task_of(saved: Checkpoint, model: Folder) -> type[TaskModel]:
    if saved.config.kind == "Transformer":
        return Translator
    if saved.config.kind == "TextEncoder" and saved.settings.pooling != "none":
        return Classifier if saved.settings.labels else Embedder
    if saved.config.kind == "TextEncoder" and saved.settings.labels:
        return Tagger
    raise PadlessError(
        f"{model} holds a bare {saved.config.kind}, which serves no task. Open it with "
        "padless.torch.load or padless.keras.load."
    )
