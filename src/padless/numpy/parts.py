"""The small parts that layers are made of. They take and give float32 arrays of (tokens, width)."""

import numpy as np

from padless.core.layouts import Layout, PackedLayout
from padless.core.settings import BlockSettings, EmbeddingSettings, TextEncoderSettings
from padless.kernels import gradients, linear, norm, pooling, top
from padless.kernels.maths import ACTIVATIONS
from padless.kernels.positions import look_up_sinusoids
from padless.kernels.residual import Sum
from padless.numpy.weights import Weights

ROWS_OF_LOGITS = 256  # at once, for a loss


def no_dropout(x: np.ndarray) -> np.ndarray:
    """This back end only runs models."""
    return x


class Linear:
    """A linear map with its activation."""

    def __init__(self, weights: Weights, inputs: int, outputs: int, activation: str | None = None) -> None:
        weight, bias = weights.take("weight", outputs, inputs), weights.take("bias", outputs)
        self.packed, self.outputs = linear.pack(weight, bias, weights.precision), outputs
        if activation == "gelu" and weights.precision != "float32":
            activation = "rough gelu"
        self.activation = ACTIVATIONS[activation]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        out = np.empty((len(x), self.outputs), np.float32)
        linear.linear(x, *self.packed, self.activation, out)
        return out


class Norm:
    def __init__(self, weights: Weights, settings: BlockSettings | EmbeddingSettings) -> None:
        self.weight = weights.take("weight", settings.d_model)
        self.bias = weights.take("bias", settings.d_model)
        self.epsilon = float(settings.norm_epsilon)

    def __call__(self, x: np.ndarray | Sum[np.ndarray]) -> np.ndarray:
        if isinstance(x, Sum):
            x.value = summed = x.update  # nothing else holds the sublayer's output
            start, update = x.x, x.update
        else:
            start, update, summed = x, x[:0], x
        out = np.empty_like(summed)
        norm.add_norm(start, update, 0.0, 0, self.weight, self.bias, self.epsilon, summed, out)
        return out


class Table:
    """A vector for each id."""

    def __init__(self, weights: Weights, rows: int, width: int) -> None:
        self.weight = weights.take("weight", rows, width)

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        return self.weight.take(ids, 0)


class OutputTable(Table):
    """A table whose rows also score which id comes next."""

    def __init__(self, weights: Weights, rows: int, width: int, has_bias: bool) -> None:
        super().__init__(weights, rows, width)
        bias = weights.take("bias", rows) if has_bias else np.zeros(rows, np.float32)
        filled = np.pad(bias, (0, -rows % top.STRIDE), constant_values=-np.inf)
        self.packed = linear.pack(self.weight, filled, weights.precision)

    def scores(self, x: np.ndarray) -> np.ndarray:
        out = np.empty((len(x), len(self.weight)), np.float32)
        linear.linear(x, *self.packed, ACTIVATIONS[None], out)
        return out

    def loss(self, x: np.ndarray, labels: np.ndarray, padding_id: int, smoothing: float) -> np.ndarray:
        total = 0.0
        for first in range(0, len(x), ROWS_OF_LOGITS):
            rows = slice(first, first + ROWS_OF_LOGITS)
            total += gradients.cross_entropy(self.scores(x[rows]), labels[rows], padding_id, smoothing)
        return np.array(total)

    def best(self, x: np.ndarray, count: int, banned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, ids = np.empty((len(x), count), np.float32), np.empty((len(x), count), np.int64)
        top.best(x, *self.packed, banned, scores, ids)
        return scores, ids


class Sinusoids:
    def __init__(self, d_model: int) -> None:
        self.d_model = d_model

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        return look_up_sinusoids(positions, self.d_model)


class Pool:
    """One vector for each text."""

    def __init__(self, settings: TextEncoderSettings) -> None:
        self.pooling, self.unit_length = settings.pooling, settings.unit_length

    def __call__(self, x: np.ndarray, *, layout: Layout) -> np.ndarray:
        if not isinstance(layout, PackedLayout):
            raise layout.refused_by("NumPy")
        out = np.empty((len(layout.query_offsets) - 1, x.shape[1]), np.float32)
        pooling.pool(x, layout.query_offsets, self.pooling == "first", self.pooling == "max", out)
        return out / np.linalg.norm(out, axis=1, keepdims=True).clip(min=1e-12) if self.unit_length else out
