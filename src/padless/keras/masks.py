"""How the mask that a Keras tensor carries meets the one that a caller passes: a key must pass both.

A mask is boolean, and True means "may be attended to". With two axes it is (batch, keys); with three,
(batch or 1, queries, keys).
"""

from typing import TypeAlias, TypeGuard

import keras
from keras import ops

from padless.errors import PadlessError
from padless.keras.tensors import Tensor
from padless.model.checks import check_mask
from padless.model.layouts import MaskOrLayout, PaddedLayout

Mask: TypeAlias = MaskOrLayout[Tensor]


class _MaskReader(keras.layers.Layer):
    """JAX's tracers take no attributes, and Keras shows their masks to nothing but a layer."""

    def call(self, x: Tensor, mask: Tensor = None) -> Tensor:
        return mask

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None


def carried_mask(x: Tensor) -> Tensor:
    """(batch, length), False at padding; or None if no earlier layer marked any."""
    if keras.backend.backend() == "jax" and ops.is_tensor(x):
        return _MaskReader(autocast=False, name="mask_reader")(x)
    return getattr(x, "_keras_mask", None)


def is_tensor(mask: Mask) -> TypeGuard[Tensor]:
    """False for None, and for a layout."""
    return hasattr(mask, "shape")


def checked(mask: Tensor, query: Tensor, key: Tensor) -> Tensor:
    is_boolean = keras.backend.standardize_dtype(mask.dtype) == "bool"
    check_mask(mask, is_boolean, query.shape[0], query.shape[-2], key.shape[-2])
    return mask


def with_carried(mask: Mask, query: Tensor, key: Tensor) -> Mask:
    """`mask`, less the keys that are marked as padding."""
    padding = carried_mask(key)
    if mask is None or mask is padding:
        return padding
    if isinstance(mask, list | tuple):
        raise PadlessError(f"a mask must be a boolean array or tensor, not a {type(mask).__name__}")
    if padding is None or not is_tensor(mask):
        return mask
    checked(mask, query, key)
    return ops.logical_and(mask, padding if len(mask.shape) == 2 else padding[:, None])


def watch(mask: Tensor, query: Tensor, key: Tensor, weights: list[Tensor]) -> PaddedLayout[Tensor]:
    """What to pass for a mask so that each attention adds its weights to the list."""
    if keras.backend.is_keras_tensor(query):
        raise PadlessError(
            "attention_weights needs values, not a symbolic keras.Input. Call it on a batch, or inside the "
            "`call` of a layer of your own."
        )
    mask = with_carried(mask, query, key)
    return PaddedLayout(None if mask is None else ops.convert_to_tensor(mask), weights)


def onward_mask(x: Tensor, mask: Mask) -> Tensor:
    """What an encoder's output carries. Only a (batch, keys) mask marks padding."""
    return with_carried(mask, x, x) if is_tensor(mask) and len(mask.shape) == 2 else carried_mask(x)


def zero_padding(x: Tensor, real: Tensor) -> Tensor:
    return x if real is None else ops.where(checked(real, x, x)[..., None], x, 0)


def without_filler(x: Tensor, real: Tensor, mask: Mask) -> Tensor:
    """A stack's input, so that no NaN under the padding reaches a gradient. A watched one stays whole."""
    return zero_padding(x, real) if is_tensor(mask) else x
