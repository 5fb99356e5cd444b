"""What the Keras layers compute with."""

from typing import Any, TypeAlias

import keras
from keras import ops

Tensor: TypeAlias = Any  # Keras has no type for them: each of its back ends brings its own

LONGEST_AT_ONCE = 1024  # tokens. Longer inputs are attended to a block at a time


def at_least_float32(x: Tensor) -> Tensor:
    return x if keras.backend.standardize_dtype(x.dtype) == "float64" else ops.cast(x, "float32")
