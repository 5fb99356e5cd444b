"""Layers to and from the checkpoint that both frameworks read."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from padless.core import checkpoint
from padless.core.checkpoint import Checkpoint, Config, Folder
from padless.core.errors import PadlessError
from padless.data.tokenizer import Tokenizer
from padless.keras.base import PACKAGE
from padless.pretrained import open_model


def save(model: Any, folder: Folder, tokenizer: Tokenizer | None = None, *, overwrite: bool = False) -> None:
    """Save any padless layer. A `Transformer` saved with its tokenizer runs under `padless translate`."""
    saved = Checkpoint(Config.of(model), checkpoint_weights(model))
    if tokenizer is not None:
        tokenizer.attach(saved)
    checkpoint.write(saved, folder, overwrite)


def load(folder: Folder) -> Any:
    """The layer that either framework, or the command line, saved there, or a Hugging Face model."""
    saved = open_model(folder)
    kind = keras.saving.get_registered_object(f"{PACKAGE}>{saved.config.kind}")
    if kind is None:
        raise PadlessError(f"{folder} holds a {saved.config.kind}, which only padless.torch.load opens")
    model = kind(**saved.config.settings)
    saved.check_fits({name: weight.shape for name, weight in checkpoint_weights(model).items()}, folder)
    for name, weight in named_weights(model):
        weight.assign(turned(weight, saved.weights[name]))
    return model


def checkpoint_weights(model: Any) -> dict[str, np.ndarray]:
    return {name: turned(w, ops.convert_to_numpy(ops.cast(w, "float32"))) for name, w in named_weights(model)}


def turned(weight: Any, values: np.ndarray) -> np.ndarray:
    """From Keras's layout to the checkpoint's, or back: a `kernel` is a transposed `weight`."""
    return values.T if weight.name == "kernel" else values


def named_weights(layer: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each weight under the attribute names that lead to it, as in PyTorch's `state_dict`."""
    if isinstance(layer, keras.Variable):
        yield prefix.removesuffix(".").replace(".kernel", ".weight"), layer
    elif isinstance(layer, list):
        for index, item in enumerate(layer):
            yield from named_weights(item, f"{prefix}{index}.")
    elif isinstance(layer, keras.layers.Layer):
        # On the torch back end a layer is a module, which keeps its sublayers apart.
        for name, value in (vars(layer) | vars(layer).get("_modules", {})).items():
            if not name.startswith("_"):
                yield from named_weights(value, f"{prefix}{name}.")
