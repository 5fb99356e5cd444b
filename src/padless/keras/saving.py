"""Layers to and from the checkpoint that both frameworks read."""

from typing import Any

import keras
import numpy as np
from keras import ops

from padless import checkpoint
from padless.checkpoint import Checkpoint, Config, Folder, replaced_part
from padless.data.tokens.tokenizer import Tokenizer
from padless.keras.base import PACKAGE, contents
from padless.pretrained import open_model


def save(
    model: keras.Layer, folder: Folder, tokenizer: Tokenizer | None = None, *, overwrite: bool = False
) -> None:
    """Save any padless layer. A `Transformer` saved with its tokenizer runs under `padless translate`."""
    saved = Checkpoint(Config.of(model), checkpoint_weights(model))
    _check_unchanged(model, _build(saved.config))
    if tokenizer is not None:
        tokenizer.attach(saved)
    checkpoint.save(saved, folder, overwrite)


def load(folder: Folder) -> Any:
    """The layer that either framework, or the command line, saved there, or a Hugging Face model."""
    saved = open_model(folder)
    model = _build(saved.config)
    saved.check_fits({name: weight.shape for name, weight in checkpoint_weights(model).items()}, folder)
    for name, weight in named_weights(model).items():
        weight.assign(turned(weight, saved.weights[name]))
    return model


def checkpoint_weights(model: keras.Layer) -> dict[str, np.ndarray]:
    return {
        name: turned(w, ops.convert_to_numpy(ops.cast(w, "float32")))
        for name, w in named_weights(model).items()
    }


def turned(weight: keras.Variable, values: np.ndarray) -> np.ndarray:
    """From Keras's layout to the checkpoint's, or back: a `kernel` is a transposed `weight`."""
    return values.T if weight.name == "kernel" else values


def named_weights(layer: keras.Layer) -> dict[str, keras.Variable]:
    """Each weight under the attribute names that lead to it, as in PyTorch's `state_dict`."""
    found = {name.replace(".kernel", ".weight"): one for name, one in contents(layer)}
    return {name: one for name, one in found.items() if isinstance(one, keras.Variable)}


def _build(config: Config) -> keras.Layer:
    return keras.saving.get_registered_object(f"{PACKAGE}>{config.kind}")(**config.settings)


def _check_unchanged(model: keras.Layer, twin: keras.Layer) -> None:
    """A checkpoint holds settings and weights but no code, so it cannot hold a part of the user's own."""
    ours, theirs = ({name: _nature(one) for name, one in contents(layer)} for layer in (twin, model))
    for name in sorted(ours.keys() | theirs.keys()):
        if ours.get(name) != theirs.get(name):
            raise replaced_part(name, "a .keras file")


def _nature(member: keras.Layer | keras.Variable) -> list[object]:
    facts = "shape", "settings", "activation_name", "epsilon", "description"
    return [getattr(type(member), "call", None), *(getattr(member, fact, None) for fact in facts)]
