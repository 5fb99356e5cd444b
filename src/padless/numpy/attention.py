"""Attention on packed sequences and on a cache, by the kernels."""

import numpy as np

from padless.core.attention import AttentionDescription
from padless.core.layouts import CachedLayout, Layout, PackedLayout
from padless.core.packing import positions_of
from padless.kernels import attention, cached_attention
from padless.kernels.positions import rotate


class Attend:
    """It turns queries and keys in place: nothing else holds them."""

    def __init__(self, description: AttentionDescription, precision: str) -> None:
        description.require("NumPy", implements=("dropout", "rotary"))  # dropout is for training alone
        self.description = description
        self.attend_cached = cached_attention.attention_for(description.head_width)
        # Reading the cache is bound by memory, and bfloat16 is finer than what int8 keeps.
        self.kept_as = np.float32 if precision == "float32" else np.uint16

    def __call__(
        self,
        query: np.ndarray,
        key: np.ndarray | None,
        value: np.ndarray | None,
        *,
        layout: Layout,
        causal: bool,
    ) -> np.ndarray:
        if isinstance(layout, CachedLayout):
            return self._cached(query, key, value, layout)
        if isinstance(layout, PackedLayout) and key is not None and value is not None:
            return self._packed(query, key, value, layout, causal)
        raise layout.refused_by("NumPy")

    def remember(self, cache: CachedLayout, key: np.ndarray, value: np.ndarray) -> None:
        """Write keys and values to the cache's fresh cells."""
        kept = cache.stores.get(self)
        if not isinstance(kept, np.ndarray) or len(kept) < cache.capacity:
            grown = np.empty((cache.capacity, 2 * key.shape[1]), self.kept_as)
            if isinstance(kept, np.ndarray):
                grown[: len(kept)] = kept
            kept = cache.stores[self] = grown
        cached_attention.remember(key, value, cache.fresh, kept)

    def _packed(
        self, query: np.ndarray, key: np.ndarray, value: np.ndarray, layout: PackedLayout, causal: bool
    ) -> np.ndarray:
        heads = self.description.num_heads
        if self.description.rotary:
            rotate(query, positions_of(layout.query_offsets, len(query)), heads, query)
            rotate(key, positions_of(layout.key_offsets, len(key)), heads, key)
        if layout.cache is not None:
            self.remember(layout.cache, key, value)
        if layout.weights is not None:
            layout.weights.append(self._weights(query, key, layout, causal))
        return self._mix(query, key, value, layout, causal)

    def _cached(
        self, query: np.ndarray, key: np.ndarray | None, value: np.ndarray | None, cache: CachedLayout
    ) -> np.ndarray:
        if key is not None and value is not None:
            if self.description.rotary:
                positions = cache.lengths - 1
                rotate(query, positions, self.description.num_heads, query)
                rotate(key, positions, self.description.num_heads, key)
            self.remember(cache, key, value)
        out = np.empty_like(query)
        self.attend_cached(query, cache.stores[self], cache.table, cache.lengths, out)
        return out

    def _mix(
        self, query: np.ndarray, key: np.ndarray, value: np.ndarray, layout: PackedLayout, causal: bool
    ) -> np.ndarray:
        """Rows after the last sequence are filler, and come out as zeros."""
        out, heads = np.empty_like(query), self.description.num_heads
        out[layout.query_offsets[-1] :] = 0
        attention.attend(query, key, value, layout.query_offsets, layout.key_offsets, heads, causal, out)
        return out

    def _weights(self, query: np.ndarray, key: np.ndarray, layout: PackedLayout, causal: bool) -> np.ndarray:
        """(1, heads, queries, keys). The kernel keeps none, but mixing one-hot values gives them back."""
        heads, width = self.description.num_heads, self.description.head_width
        blocks = []
        for first in range(0, len(key), width):
            one_hot = np.tile(np.eye(len(key), width, -first, np.float32), heads)
            blocks.append(self._mix(query, key, one_hot, layout, causal).reshape(len(query), heads, width))
        return np.concatenate(blocks, -1)[None, ..., : len(key)].swapaxes(1, 2)
