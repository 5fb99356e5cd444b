"""The Keras manners that every layer shares: eager weights, names, dtype policy and config."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, ClassVar

import keras

from padless.keras.masks import carried_mask
from padless.keras.tensors import Tensor
from padless.model.settings import Settings

# Lets a `.keras` file load with no list of custom objects, and `load` find a checkpoint's class.
PACKAGE = "padless"
public = keras.saving.register_keras_serializable(PACKAGE)
KERAS_ARGUMENTS = "name", "dtype", "trainable", "autocast", "activity_regularizer", "input_shape", "input_dim"


class Block(keras.layers.Layer):
    """A public layer. Its settings give every size, so it has its weights before it sees an input."""

    kind: ClassVar[type[Settings]]

    def __init__(self, **arguments: Any) -> None:
        for_keras = {name: arguments.pop(name) for name in KERAS_ARGUMENTS if name in arguments}
        settings = self.kind.checked(**arguments)
        super().__init__(**for_keras)
        self.settings: Any = settings
        with keras.name_scope(self.name):
            self.declare(self.settings)
        self.built = True

    def declare(self, settings: Any) -> None:
        """Make the sublayers. Their attribute names are the checkpoint's keys."""
        raise NotImplementedError

    def child(self, name: str) -> dict[str, Any]:
        """Arguments for a sublayer, which would otherwise take the global dtype policy."""
        return {"name": name, "dtype": self.dtype_policy, "trainable": self.trainable}

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> Tensor:
        return carried_mask(inputs)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | asdict(self.settings)


class Part(keras.layers.Layer):
    """A small layer inside a `Block`, which sees to masks and config for it."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.built = True

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None


def contents(holder: object, prefix: str = "") -> Iterator[tuple[str, keras.Layer | keras.Variable]]:
    """Every sublayer and weight, at any depth."""
    members: dict[str, object] = {}
    if isinstance(holder, list):
        members = {str(index): item for index, item in enumerate(holder)}
    elif isinstance(holder, keras.Layer):
        # On the torch back end a layer is a module, which keeps its sublayers apart.
        members = vars(holder) | vars(holder).get("_modules", {})
    for name, member in members.items():
        if not name.startswith("_"):
            if isinstance(member, keras.Layer | keras.Variable):
                yield prefix + name, member
            yield from contents(member, f"{prefix}{name}.")


def has_only_our_parts(layer: keras.Layer) -> bool:
    """False if a part of the user's own would see the tensors inside, and expect (batch, length, width)."""
    parts = [part for _, part in contents(layer) if isinstance(part, keras.Layer)]
    return all(getattr(part.call, "__module__", "").startswith("padless.") for part in parts)
