"""The part that mixes tokens, and so the only one that knows how they are laid out."""

import numpy as np
import torch
from torch import Tensor, nn

from padless.core.cache import Cells
from padless.core.heads import merge_heads, rotate_heads, split_heads
from padless.core.packing import Packing, positions_of
from padless.core.settings import AttentionSettings
from padless.core.wiring import Watched
from padless.torch.functional import attention_weights, scaled_dot_product_attention
from padless.torch.ops import TorchOps

Mask = Tensor | Packing | Cells | Watched | None


class Attend(nn.Module):
    """Attention in every head, on projected queries, keys and values. It has no weights."""

    def __init__(self, settings: AttentionSettings) -> None:
        super().__init__()
        self.settings = settings

    def forward(self, query: Tensor, key: Tensor, value: Tensor, *, mask: Mask, causal: bool) -> Tensor:
        if isinstance(mask, Cells):
            return self._cached(query, key, value, mask)
        if isinstance(mask, Packing):
            return self._packed(query, key, value, mask, causal)
        if query.ndim != 3:
            raise ValueError(f"expected inputs of shape (batch, length, width), got {tuple(query.shape)}")
        query, key = self._rotated(query), self._rotated(key)
        if isinstance(mask, Watched):
            mask.weights.append(
                attention_weights(self._heads(query), self._heads(key), mask.mask, causal=causal)
            )
            return self._padded(query, key, value, mask.mask, causal)
        return self._padded(query, key, value, mask, causal)

    def _rotated(self, x: Tensor, positions: np.ndarray | None = None) -> Tensor:
        if not self.settings.rotary:
            return x
        places = torch.arange(x.shape[-2], device=x.device) if positions is None else _on(x, positions)
        return rotate_heads(TorchOps(x.device), x, places.float(), self.settings.num_heads).to(x.dtype)

    def _rotated_packed(self, x: Tensor, offsets: np.ndarray) -> Tensor:
        return self._rotated(x, positions_of(offsets, len(x))) if self.settings.rotary else x

    def remember(self, cells: Cells, key: Tensor, value: Tensor) -> None:
        """Write keys and values (tokens, width) to the cache's fresh cells."""
        store = cells.stores.get(self, key.new_zeros(2, 0, key.shape[-1]))
        if store.shape[1] < cells.capacity:
            store = cells.stores[self] = nn.functional.pad(store, (0, 0, 0, cells.capacity - store.shape[1]))
        store[:, _on(key, cells.fresh)] = torch.stack([key, value])

    def _padded(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool) -> Tensor:
        dropout = self.settings.dropout if self.training else 0.0
        heads = self._heads(query), self._heads(key), self._heads(value)
        mixed = scaled_dot_product_attention(*heads, mask, causal=causal, dropout=dropout)
        return merge_heads(TorchOps(query.device), mixed)

    def _packed(self, query: Tensor, key: Tensor, value: Tensor, packing: Packing, causal: bool) -> Tensor:
        """Only here do packed tokens visit a padded grid."""
        query_grid, real_queries = (_on(query, part) for part in _grid(packing.query_offsets))
        key_grid, real_keys = (_on(query, part) for part in _grid(packing.key_offsets))
        query = self._rotated_packed(query, packing.query_offsets)
        key = self._rotated_packed(key, packing.key_offsets)
        mixed = self._padded(query[query_grid], key[key_grid], value[key_grid], real_keys, causal)[
            real_queries
        ]
        return nn.functional.pad(mixed, (0, 0, 0, len(query) - len(mixed)))

    def _cached(self, query: Tensor, key: Tensor | None, value: Tensor, cells: Cells) -> Tensor:
        """One query for each row. Cross attention brings no keys: they were remembered at the start."""
        if key is not None:
            query, key = self._rotated(query, cells.lengths - 1), self._rotated(key, cells.lengths - 1)
            self.remember(cells, key, value)
        longest = max(cells.lengths.max(), 1)
        keys, values = cells.stores[self][:, _on(query, cells.table[:, :longest])]
        return self._padded(query[:, None], keys, values, _on(query, cells.in_use[:, :longest]), False)[:, 0]

    def _heads(self, x: Tensor) -> Tensor:
        return split_heads(TorchOps(x.device), x, self.settings.num_heads)


def _on(like: Tensor, array: np.ndarray) -> Tensor:
    return torch.as_tensor(array, device=like.device)


def _grid(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(sequences, longest): the token at each place, and whether it is real."""
    lengths = np.diff(offsets)
    places = np.arange(lengths.max())
    real = places < lengths[:, None]
    return (offsets[:-1, None] + places) * real, real
