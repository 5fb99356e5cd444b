"""The small layers that the public ones are made of."""

from functools import partial
from typing import Any

import keras
from keras import ops

from padless.keras.base import Part
from padless.keras.dropout import survivors
from padless.keras.tensors import Tensor, at_least_float32
from padless.model.checks import check_width
from padless.model.layouts import PaddedLayout
from padless.model.positions import sinusoids
from padless.model.settings import TextEncoderSettings

ACTIVATIONS = {
    "relu": ops.relu,
    "gelu": partial(ops.gelu, approximate=False),
    "silu": ops.silu,
    "tanh": ops.tanh,
}


def sinusoidal_positions(length: int, d_model: int) -> Tensor:
    """The paper's position table, (length, d_model)."""
    return sinusoids(ops, ops.arange(length, dtype="float32"), d_model)


class Linear(Part):
    """A linear map with its activation."""

    def __init__(self, inputs: int, outputs: int, activation: str | None = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.activation_name = activation
        self.kernel = self.add_weight((inputs, outputs), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((outputs,), "zeros", name="bias")

    def call(self, x: Tensor) -> Tensor:
        inputs, outputs = self.kernel.shape
        check_width(x, inputs)
        # With no reshape between them, TensorFlow fuses the product, the bias and the activation.
        y = ops.add(ops.matmul(ops.reshape(x, (-1, inputs)), self.kernel), self.bias)
        if self.activation_name is not None:
            y = ACTIVATIONS[self.activation_name](y)
        return ops.reshape(y, (*ops.shape(x)[:-1], outputs))


class Dropout(Part):
    def __init__(self, rate: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.rate = rate
        self.seed = keras.random.SeedGenerator() if rate else None

    def call(self, x: Tensor, *, training: bool = False) -> Tensor:
        if not (training and self.rate):
            return x
        return x * (survivors(x, self.rate, self.seed) * (1 / (1 - self.rate)))


class Add(Part):
    """Adds a sublayer's output, after dropout, to the residual stream."""

    def __init__(self, rate: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.dropout = Dropout(rate, name="dropout", dtype=self.dtype_policy)

    def call(self, x: Tensor, update: Tensor) -> Tensor:
        return x + self.dropout(update)


class Norm(Part):
    def __init__(self, width: int, epsilon: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.epsilon = epsilon
        self.weight = self.add_weight((width,), "ones", autocast=False, name="weight")
        self.bias = self.add_weight((width,), "zeros", autocast=False, name="bias")

    def call(self, x: Tensor) -> Tensor:
        check_width(x, self.weight.shape[0])
        wide = at_least_float32(x)
        centred = wide - ops.mean(wide, -1, keepdims=True)
        scale = ops.rsqrt(ops.mean(centred * centred, -1, keepdims=True) + self.epsilon)
        return ops.cast(ops.add(ops.multiply(centred * scale, self.weight), self.bias), x.dtype)


class Table(Part):
    """A vector for each id. The same rows score which id comes next."""

    def __init__(self, rows: int, width: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        initializer = keras.initializers.RandomNormal(stddev=width**-0.5)
        self.weight = self.add_weight((rows, width), initializer, autocast=False, name="weight")
        self.bias: keras.Variable | None = None

    def add_bias(self) -> None:
        self.bias = self.add_weight(
            self.weight.shape[:1], "zeros", autocast=False, trainable=False, name="bias"
        )

    def call(self, ids: Tensor) -> Tensor:
        return ops.cast(ops.take(self.weight, ids, axis=0), self.compute_dtype)

    def scores(self, x: Tensor) -> Tensor:
        scores = ops.matmul(x, ops.transpose(ops.cast(self.weight, x.dtype)))
        return scores if self.bias is None else scores + ops.cast(self.bias, x.dtype)


class Sinusoids(Part):
    def __init__(self, d_model: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.d_model = d_model

    def call(self, positions: Tensor) -> Tensor:
        return ops.cast(sinusoids(ops, ops.cast(positions, "float32"), self.d_model), self.compute_dtype)


class Pool(Part):
    """One vector for each text, from its real tokens. A text with none gets zeros."""

    def __init__(self, settings: TextEncoderSettings, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.pooling, self.unit_length = settings.pooling, settings.unit_length

    def call(self, x: Tensor, *, layout: PaddedLayout[Tensor]) -> Tensor:
        real = ops.expand_dims(layout.mask, -1)
        if self.pooling == "first":
            real = ops.logical_and(real, ops.equal(ops.cumsum(ops.cast(real, "int32"), 1), 1))
        if self.pooling == "max":
            pooled = ops.max(ops.where(real, x, ops.min(x)), 1) * ops.cast(ops.any(real, 1), x.dtype)
        else:
            shares = ops.cast(real, x.dtype)
            pooled = ops.sum(x * shares, 1) / ops.maximum(ops.sum(shares, 1), 1)
        return ops.normalize(pooled) if self.unit_length else pooled
