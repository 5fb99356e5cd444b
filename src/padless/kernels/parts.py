"""Stand-ins for a trained model's parts. They take and give float32 NumPy arrays of packed tokens."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from padless.core.cache import Cells
from padless.core.packing import Packing, positions_of
from padless.core.settings import AttentionSettings
from padless.kernels import attention, cached_attention, gradients, linear, norm, top
from padless.kernels import pooling as pooling_kernel
from padless.kernels.maths import ACTIVATIONS
from padless.kernels.positions import rotate


@dataclass(slots=True)
class Sum:
    """`x + dropout(update)`, left for the next norm to work out in the same pass as its own work."""

    x: Any
    update: Any
    rate: float = 0.0
    value: Any = None  # set by that norm


def add(x: Any, update: Any, rate: float = 0.0) -> Sum:
    return Sum(x.value if isinstance(x, Sum) else x, update, rate)


class Linear:
    def __init__(self, weight: np.ndarray, bias: np.ndarray, activation: Any, precision: str) -> None:
        self.weights, self.width = linear.pack(weight, bias, precision), len(weight)
        self.activation = ACTIVATIONS[
            "rough gelu" if activation == "gelu" and precision != "float32" else activation
        ]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        out = np.empty((len(x), self.width), np.float32)
        linear.linear(x, *self.weights, self.activation, out)
        return out


@dataclass(slots=True)
class Norm:
    weight: np.ndarray
    bias: np.ndarray
    epsilon: float

    def __call__(self, x: np.ndarray | Sum) -> np.ndarray:
        if isinstance(x, Sum):
            x.value = summed = x.update  # nothing else holds the branch's output
            start, update = x.x, x.update
        else:
            start, update, summed = x, x[:0], x
        out = np.empty_like(summed)
        norm.add_norm(start, update, 0.0, 0, self.weight, self.bias, self.epsilon, summed, out)
        return out


class Table:
    def __init__(self, weight: np.ndarray, precision: str | None, bias: np.ndarray | None = None) -> None:
        """A table with no `precision` is only looked up in."""
        self.weight = weight
        if precision is not None:
            filler = -len(weight) % top.STRIDE
            bias = np.pad(
                np.zeros(len(weight)) if bias is None else bias, (0, filler), constant_values=-np.inf
            )
            self.logits = Linear(np.pad(weight, ((0, filler), (0, 0))), bias, None, precision)

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        return self.weight.take(ids, 0)

    def scores(self, x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.logits(x)[:, : len(self.weight)])

    def loss(self, x: np.ndarray, labels: np.ndarray, padding_id: int, smoothing: float) -> float:
        blocks = (slice(first, first + 256) for first in range(0, len(x), 256))
        return sum(
            gradients.cross_entropy(self.scores(x[b]), labels[b], padding_id, smoothing) for b in blocks
        )

    def best(self, x: np.ndarray, count: int, banned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, ids = np.empty((len(x), count), np.float32), np.empty((len(x), count), np.int64)
        top.best(x, *self.logits.weights, banned, scores, ids)
        return scores, ids


class Attend:
    """It rotates queries and keys in place: nothing else holds them."""

    def __init__(self, settings: AttentionSettings, precision: str) -> None:
        self.num_heads, self.rotary = settings.num_heads, settings.rotary
        self.attend_cached = cached_attention.attention_for(settings.d_model // settings.num_heads)
        # Reading the cache is bound by memory, and bfloat16 is finer than what int8 keeps.
        self.kept_as = np.float32 if precision == "float32" else np.uint16

    def __call__(
        self, query: np.ndarray, key: Any, value: Any, *, mask: Packing | Cells, causal: bool
    ) -> Any:
        if isinstance(mask, Cells):
            return self._cached(query, key, value, mask)
        if self.rotary:
            rotate(query, positions_of(mask.query_offsets, len(query)), self.num_heads, query)
            rotate(key, positions_of(mask.key_offsets, len(key)), self.num_heads, key)
        out = np.empty_like(query)
        out[mask.query_offsets[-1] :] = 0
        attention.attend(query, key, value, mask.query_offsets, mask.key_offsets, self.num_heads, causal, out)
        return out

    def remember(self, cells: Cells, key: np.ndarray, value: np.ndarray) -> None:
        kept = cells.stores.get(self)
        if kept is None or len(kept) < cells.capacity:
            cells.stores[self] = np.empty((cells.capacity, 2 * key.shape[1]), self.kept_as)
            if kept is not None:
                cells.stores[self][: len(kept)] = kept
        cached_attention.remember(key, value, cells.fresh, cells.stores[self])

    def _cached(self, query: np.ndarray, key: Any, value: Any, cells: Cells) -> np.ndarray:
        if key is not None:
            if self.rotary:
                rotate(query, positions := cells.lengths - 1, self.num_heads, query)
                rotate(key, positions, self.num_heads, key)
            self.remember(cells, key, value)
        out = np.empty_like(query)
        self.attend_cached(query, cells.stores[self], cells.table, cells.lengths, out)
        return out


def pool(x: np.ndarray, *, mask: Packing, pooling: str, unit_length: bool) -> np.ndarray:
    out = np.empty((len(mask.query_offsets) - 1, x.shape[1]), np.float32)
    pooling_kernel.pool(x, mask.query_offsets, pooling == "first", pooling == "max", out)
    return out / np.linalg.norm(out, axis=1, keepdims=True).clip(min=1e-12) if unit_length else out
