"""Modules to and from the checkpoint that both frameworks read."""

from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from padless.core import checkpoint
from padless.core.checkpoint import Checkpoint, Config, Folder
from padless.data.tokenizer import Tokenizer
from padless.pretrained import open_model
from padless.torch import layers
from padless.torch.series_encoder import SeriesEncoder
from padless.torch.text_encoder import TextEncoder
from padless.torch.transformer import Transformer


def save(
    model: nn.Module, folder: Folder, tokenizer: Tokenizer | None = None, *, overwrite: bool = False
) -> None:
    """Save any padless layer. A `Transformer` saved with its tokenizer runs under `padless translate`."""
    checkpoint.write(to_checkpoint(model, tokenizer), folder, overwrite)


def load(folder: Folder) -> Any:
    """What either framework or the command line saved, or a Hugging Face model; in evaluation mode."""
    return from_checkpoint(open_model(folder), folder)


def to_checkpoint(model: nn.Module, tokenizer: Tokenizer | None = None) -> Checkpoint:
    model = getattr(model, "_orig_mod", model)  # inside torch.compile's wrapper
    config = Config.of(model)
    saved = Checkpoint(config, {name: w.float().cpu().numpy() for name, w in model.state_dict().items()})
    if tokenizer is not None:
        tokenizer.attach(saved)
    return saved


def from_checkpoint(saved: Checkpoint, folder: Folder) -> Any:
    models = {model.__name__: model for model in (Transformer, TextEncoder, SeriesEncoder)}
    kind = (vars(layers) | models)[saved.config.kind]
    with _NoInitialValues():
        model = kind(**saved.config.settings)
    saved.check_fits({name: tuple(weight.shape) for name, weight in model.state_dict().items()}, folder)
    weights = {name: torch.from_numpy(weight).float() for name, weight in saved.weights.items()}
    model.load_state_dict(weights, assign=True)
    return model.eval()


class _NoInitialValues(TorchFunctionMode):
    """Skips drawing weights that are about to be replaced: it takes time, and the caller's random numbers.

    Building on the meta device would do too, but its first use imports the compiler, which takes a second.
    """

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function.__name__ in ("uniform_", "normal_"):
            return args[0] if args else kwargs["tensor"]
        return function(*args, **(kwargs or {}))
