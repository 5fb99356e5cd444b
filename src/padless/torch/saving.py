"""Modules to and from the checkpoint that both frameworks read."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from padless import checkpoint
from padless.checkpoint import Checkpoint, Config, Folder, replaced_part
from padless.data.tokens.tokenizer import Tokenizer
from padless.pretrained import open_model
from padless.torch import layers
from padless.torch.series_encoder import SeriesEncoder
from padless.torch.text_encoder import TextEncoder
from padless.torch.transformer import Transformer


def save(
    model: nn.Module, folder: Folder, tokenizer: Tokenizer | None = None, *, overwrite: bool = False
) -> None:
    """Save any padless layer. A `Transformer` saved with its tokenizer runs under `padless translate`."""
    model = getattr(model, "_orig_mod", model)  # inside torch.compile's wrapper
    saved = to_checkpoint(model, tokenizer)
    _check_unchanged(model, _build(saved.config))
    checkpoint.save(saved, folder, overwrite)


def load(folder: Folder) -> Any:
    """What either framework or the command line saved, or a Hugging Face model; in evaluation mode."""
    saved = open_model(folder)
    # The file's arrays are mapped, and the module may outlive the file.
    saved.weights = {name: np.array(weight, np.float32) for name, weight in saved.weights.items()}
    return from_checkpoint(saved, folder)


def to_checkpoint(model: nn.Module, tokenizer: Tokenizer | None = None) -> Checkpoint:
    config = Config.of(model)
    saved = Checkpoint(config, {name: w.float().cpu().numpy() for name, w in model.state_dict().items()})
    if tokenizer is not None:
        tokenizer.attach(saved)
    return saved


def from_checkpoint(saved: Checkpoint, folder: Folder) -> Any:
    """The module shares the checkpoint's arrays."""
    model = _build(saved.config)
    saved.check_fits({name: tuple(weight.shape) for name, weight in model.state_dict().items()}, folder)
    weights = {name: torch.from_numpy(weight).float() for name, weight in saved.weights.items()}
    model.load_state_dict(weights, assign=True)
    return model.eval()


def _build(config: Config) -> nn.Module:
    models = {model.__name__: model for model in (Transformer, TextEncoder, SeriesEncoder)}
    with _NoInitialValues():
        return (vars(layers) | models)[config.kind](**config.settings)


def _check_unchanged(model: nn.Module, twin: nn.Module) -> None:
    """A checkpoint holds settings and weights but no code, so it cannot hold a part of the user's own."""
    parts = {
        name: getattr(part, "_orig_mod", part) for name, part in model.named_modules(remove_duplicate=False)
    }
    for name, usual in twin.named_modules():
        if name and not _does_the_same(parts.get(name), usual):
            raise replaced_part(name, "its state_dict")
    ours, theirs = ({name: w.shape for name, w in one.state_dict().items()} for one in (twin, model))
    if differences := ours.items() ^ theirs.items():
        raise replaced_part(min(differences)[0], "its state_dict")


def _does_the_same(part: nn.Module | None, usual: nn.Module) -> bool:
    if isinstance(usual, nn.Dropout):
        return isinstance(part, nn.Dropout | nn.Identity)
    is_plain = type(part) in (nn.Linear, nn.LayerNorm, nn.Embedding) and isinstance(usual, type(part))
    has_our_code = getattr(type(part), "forward", None) is type(usual).forward
    facts = "settings", "activation", "eps", "description"
    is_alike = all(getattr(part, fact, None) == getattr(usual, fact, None) for fact in facts)
    return (is_plain or has_our_code) and is_alike and "forward" not in vars(part)


class _NoInitialValues(TorchFunctionMode):
    """Skips drawing weights that are about to be replaced: it takes time, and the caller's random numbers.

    Building on the meta device would do too, but its first use imports the compiler, which takes a second.
    """

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function.__name__ in ("uniform_", "normal_"):
            return args[0] if args else kwargs["tensor"]
        return function(*args, **(kwargs or {}))
