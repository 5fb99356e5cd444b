"""The small parts that layers are made of. They take and give float32 arrays of (tokens, width)."""

from collections.abc import Callable, Sequence

import numpy as np

from padless.kernels import gradients, linear, norm, pooling, top
from padless.kernels.maths import ACTIVATIONS, NONE
from padless.kernels.quantise import quantise, stored_width
from padless.kernels.residual import Sum
from padless.model.layouts import Layout, PackedLayout
from padless.model.position_tables import look_up_sinusoids
from padless.model.settings import BlockSettings, EmbeddingSettings, TextEncoderSettings
from padless.numpy.recording import Placeholder, Recording, launch, rows_like
from padless.numpy.weights import Weights

ROWS_OF_LOGITS = 64  # at once, so that they stay in the cache
ROWS_TO_READ_WEIGHTS = 4  # reading a matrix takes about as long as multiplying this many rows by it
NO_UPDATE = np.zeros((0, 0), np.float32)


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
        return _product(x, self.packed, self.outputs, self.activation)


def _product(x: np.ndarray, weights: linear.Packed, outputs: int, activation: int = NONE) -> np.ndarray:
    dtype = weights.panels.dtype
    derived = x.derived if isinstance(x, Placeholder) else {}
    if dtype.name not in derived:  # the query, the key and the value share one
        derived[dtype.name] = rows_like(x, stored_width(x.shape[1], dtype, False), dtype), rows_like(x, 1)
        launch(quantise, x, False, *derived[dtype.name])
    out, size = rows_like(x, outputs), weights.panels.nbytes
    launch(
        linear.multiply,
        *derived[dtype.name],
        *weights,
        activation,
        out,
        work=(ROWS_TO_READ_WEIGHTS * size, size),
    )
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
            start, update, summed = x, NO_UPDATE, x
        out = rows_like(start, start.shape[1])
        launch(norm.add_norm, start, update, 0.0, 0, self.weight, self.bias, self.epsilon, True, summed, out)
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
        bias = weights.take("bias", rows) if has_bias else None
        self.packed = linear.pack(self.weight, bias, weights.precision, filler_bias=-np.inf)
        self.threads = weights.threads
        self.recordings: dict[object, Recording] = {}

    def scores(self, x: np.ndarray) -> np.ndarray:
        return self._recorded("scores", lambda x: [_product(x, self.packed, len(self.weight))], x)(x)[0]

    def loss(self, x: np.ndarray, labels: np.ndarray, padding_id: int, smoothing: float) -> np.ndarray:
        total, unused = 0.0, np.zeros(len(self.weight), np.float32)
        for first in range(0, len(x), ROWS_OF_LOGITS):
            rows = slice(first, first + ROWS_OF_LOGITS)
            total += gradients.cross_entropy(
                self.scores(x[rows]), labels[rows], padding_id, smoothing, unused
            )
        return np.array(total)

    def best(
        self, x: np.ndarray, count: int, banned: np.ndarray, normalise: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        def choose(x: np.ndarray, banned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            logits = _product(x, self.packed, len(self.packed.bias))
            found = rows_like(x, count), rows_like(x, count, np.int64)
            launch(top.top_of_log_softmax, logits, banned, normalise, *found)
            return found

        recording = self._recorded((count, normalise), choose, x, banned)
        if len(x) <= ROWS_OF_LOGITS:
            scores, ids = recording(x, banned)
            return scores, ids
        blocks = [recording(block, banned) for block in np.array_split(x, -(-len(x) // ROWS_OF_LOGITS))]
        return np.concatenate([scores for scores, _ in blocks]), np.concatenate([ids for _, ids in blocks])

    def _recorded(
        self, key: object, function: Callable[..., Sequence[np.ndarray]], *inputs: np.ndarray
    ) -> Recording:
        if key not in self.recordings:
            self.recordings[key] = Recording.of(function, inputs, self.threads)
        return self.recordings[key]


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
