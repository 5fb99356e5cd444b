"""Opening a saved model for the task that it serves."""

from padless.core import checkpoint
from padless.core.checkpoint import Folder
from padless.core.errors import PadlessError
from padless.tasks.translate.translator import Translator


def load(
    model: Folder, *, precision: str = "auto", device: str | None = None, threads: int | None = None
) -> Translator:
    """`precision` is auto, float32, bfloat16 or int8. The default is a GPU if any, else every core."""
    saved = checkpoint.read(model)
    if saved.config.kind != "Transformer":
        raise PadlessError(
            f"{model} holds a bare {saved.config.kind}, which serves no task. Open it with "
            "padless.torch.load or padless.keras.load."
        )
    return Translator(saved, model, precision=precision, device=device, threads=threads)
