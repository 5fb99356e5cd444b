"""Attention on packed sequences and on a cache, by the kernels."""

import numpy as np

from padless.kernels import attention, cached_attention
from padless.kernels.positions import rotate
from padless.model.attention import AttentionDescription
from padless.model.layouts import Layout
from padless.model.position_tables import turns
from padless.numpy.placing import Placed
from padless.numpy.recording import launch, rows_like

WORK_FOR_A_COLUMN = 400  # of a query. It grows with the keys, which a recording does not know


class Attend:
    """It turns queries and keys in place: nothing else holds them."""

    def __init__(self, description: AttentionDescription, layer: int) -> None:
        description.require("NumPy", implements=("dropout", "rotary"))  # dropout is for training alone
        self.description, self.layer, self.biases = description, layer, attention.NO_BIASES

    def __call__(
        self,
        query: np.ndarray,
        key: np.ndarray | None,
        value: np.ndarray | None,
        *,
        layout: Layout,
        causal: bool,
    ) -> np.ndarray:
        if not isinstance(layout, Placed):
            raise layout.refused_by("NumPy")
        if key is not None and value is not None:
            if self.description.rotary:
                table = turns(layout.case.positions, self.description)
                launch(rotate, query, layout.arrays.query_positions, table, False, 1.0, query)
                launch(rotate, key, layout.arrays.key_positions, table, False, 1.0, key)
            if layout.case.writes_cache:
                self.remember(layout, key, value)
        if layout.case.is_step:
            return self._step(query, layout)
        assert key is not None
        assert value is not None
        if layout.weights is not None:
            layout.weights.append(self._weights(query, key, layout, causal))
        return self._mix(query, key, value, layout, causal)

    def remember(self, cache: Layout, key: np.ndarray, value: np.ndarray) -> None:
        """Write keys and values to the cache's fresh cells."""
        assert isinstance(cache, Placed)
        launch(cached_attention.remember, key, value, cache.arrays.fresh, cache.arrays.stores, self.layer)

    def _step(self, query: np.ndarray, cache: Placed) -> np.ndarray:
        rules, arrays = attention.Rules.of(self.description, causal=True), cache.arrays
        out = rows_like(query, query.shape[1])
        held = arrays.stores, self.layer, arrays.table, arrays.lengths
        kernel, work = (
            cached_attention.attention_for(rules.head_width),
            (0, 4 * WORK_FOR_A_COLUMN * query.shape[1]),
        )
        launch(kernel, query, *held, rules.scale, rules.behind, self.biases, out, work=work)
        return out

    def _mix(
        self, query: np.ndarray, key: np.ndarray, value: np.ndarray, layout: Placed, causal: bool
    ) -> np.ndarray:
        rules, out = attention.Rules.of(self.description, causal), rows_like(query, query.shape[1])
        offsets = layout.arrays.query_offsets, layout.arrays.key_offsets
        work = 0, WORK_FOR_A_COLUMN * query.shape[1]
        launch(attention.attend, query, key, value, *offsets, *rules, self.biases, out, work=work)
        return out

    def _weights(self, query: np.ndarray, key: np.ndarray, layout: Placed, causal: bool) -> np.ndarray:
        """(1, heads, queries, keys). The kernel keeps none, but mixing one-hot values gives them back."""
        heads, width = self.description.num_heads, self.description.head_width
        blocks = []
        for first in range(0, len(key), width):
            one_hot = np.tile(np.eye(len(key), width, -first, np.float32), key.shape[1] // width)
            blocks.append(self._mix(query, key, one_hot, layout, causal).reshape(len(query), heads, width))
        return np.concatenate(blocks, -1)[None, ..., : len(key)].swapaxes(1, 2)
