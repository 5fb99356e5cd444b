"""The arithmetic of attention. `masks` explains masks."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from padless.model.attention import AttentionDescription
from padless.model.checks import check_batched
from padless.model.heads import rotate_heads
from padless.model.layouts import CachedLayout, Layout, PaddedLayout
from padless.torch import fast
from padless.torch.fast.placing import PlacedCache, PlacedPacking, place, place_cache
from padless.torch.masks import earlier_keys, visible_keys
from padless.torch.ops import TorchOps

CACHED_KEYS_AT_ONCE = 2**17  # a step copies them out of the cache, so this bounds its memory


def attention_weights(
    query: Tensor, key: Tensor, mask: Tensor | None = None, *, causal: bool = False
) -> Tensor:
    """softmax(Q Kᵀ / √d): (batch, [heads,] queries, keys). A query with no key to see gets zeros."""
    scores = (query * query.shape[-1] ** -0.5) @ key.transpose(-1, -2)
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    if mask is None and not causal:
        return scores.softmax(-1).to(query.dtype)
    visible = earlier_keys(query, key) if mask is None else visible_keys(query, key, mask, causal)
    weights = scores.masked_fill(~visible, torch.finfo(scores.dtype).min).softmax(-1)
    return (weights * visible).to(query.dtype)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    causal: bool = False,
    dropout: float = 0.0,
) -> Tensor:
    """`attention_weights(query, key, mask) @ value` for (batch, [heads,] length, width) tensors.

    PyTorch's fused call does the sum without keeping the weights, so memory grows only with length.
    """
    if mask is None:
        return F.scaled_dot_product_attention(query, key, value, dropout_p=dropout, is_causal=causal)
    if (mixed := fast.attend_on_cpu(query, key, value, mask, causal, dropout)) is not None:
        return mixed
    visible = visible_keys(query, key, mask, causal)
    # Padding may hold anything, and a weight of zero does not hide a NaN.
    is_seen = visible.any(-2)[..., None]
    key, value = key.where(is_seen, 0), value.where(is_seen, 0)
    # Devices disagree on a query with no key to see, so it sees them all and its result is zeroed.
    has_key = visible.any(-1, keepdim=True)
    return F.scaled_dot_product_attention(query, key, value, visible | ~has_key, dropout) * has_key


class Attend(nn.Module):
    """Attention in every head, on queries, keys and values that are projected already. It has no weights."""

    def __init__(self, description: AttentionDescription) -> None:
        super().__init__()
        description.require("PyTorch", implements=("dropout", "rotary"))
        self.description = description

    def forward(
        self, query: Tensor, key: Tensor | None, value: Tensor | None, *, layout: Layout, causal: bool
    ) -> Tensor:
        layout = place(layout, self, query)
        if isinstance(layout, PlacedCache):
            return self._cached(query, key, value, layout)
        assert key is not None
        assert value is not None
        if isinstance(layout, PaddedLayout):
            return self._padded(query, key, value, layout, causal)
        if isinstance(layout, PlacedPacking):
            return self._packed(query, key, value, layout, causal)
        raise layout.refused_by("PyTorch")

    def remember(self, cache: Layout, key: Tensor, value: Tensor) -> None:
        """Write keys and values (tokens, width) to the cache's fresh cells."""
        assert isinstance(cache, CachedLayout)
        _write(place_cache(cache, self, key), key, value)

    def _padded(
        self, query: Tensor, key: Tensor, value: Tensor, layout: PaddedLayout[Tensor], causal: bool
    ) -> Tensor:
        for x in query, key, value:
            check_batched(x)
        if self.description.rotary:
            query = self._rotated(query, torch.arange(query.shape[1], device=query.device))
            key = self._rotated(key, torch.arange(key.shape[1], device=key.device))
        if layout.weights is not None:
            layout.weights.append(
                attention_weights(self._heads(query), self._heads(key), layout.mask, causal=causal)
            )
        return self._mix(query, key, value, layout.mask, causal)

    def _packed(
        self, query: Tensor, key: Tensor, value: Tensor, layout: PlacedPacking, causal: bool
    ) -> Tensor:
        """Rows after the last sequence are filler, and come out as zeros."""
        queries, keys = layout.queries.positions.shape[0], layout.keys.positions.shape[0]
        filler = query.shape[0] - queries
        query = self._rotated(query[:queries], layout.queries.positions)
        key, value = self._rotated(key[:keys], layout.keys.positions), value[:keys]
        if layout.cache is not None:
            _write(layout.cache, key, value)
        mixed = fast.attend_packed(self._mix, self.description, (query, key, value), layout, causal)
        return F.pad(mixed, (0, 0, 0, filler)) if filler else mixed

    def _cached(self, query: Tensor, key: Tensor | None, value: Tensor | None, cache: PlacedCache) -> Tensor:
        """One query for each row, which may see all that its row holds."""
        if key is not None and value is not None:
            query = self._rotated(query, cache.lengths - 1)
            _write(cache, self._rotated(key, cache.lengths - 1), value)
        rows, longest = cache.table.shape
        in_use = torch.arange(longest, device=query.device) < cache.lengths[:, None]

        def mix(some: slice) -> Tensor:
            keys, values = cache.store[:, cache.table[some]]
            return self._mix(query[some, None], keys, values, in_use[some], False)[:, 0]

        if rows * longest <= CACHED_KEYS_AT_ONCE:
            return mix(slice(None))
        at_once = max(CACHED_KEYS_AT_ONCE // longest, 1)
        return torch.cat([mix(slice(first, first + at_once)) for first in range(0, rows, at_once)])

    def _mix(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool) -> Tensor:
        dropout = self.description.dropout if self.training else 0.0
        query, key, value = self._heads(query), self._heads(key), self._heads(value)
        mixed = scaled_dot_product_attention(query, key, value, mask, causal=causal, dropout=dropout)
        return mixed.transpose(1, 2).flatten(2)

    def _heads(self, x: Tensor) -> Tensor:
        """(batch, length, width) to (batch, heads, length, head width)."""
        description = self.description
        return x.view(x.shape[0], x.shape[1], description.num_heads, description.head_width).transpose(1, 2)

    def _rotated(self, x: Tensor, positions: Tensor) -> Tensor:
        if not self.description.rotary:
            return x
        return rotate_heads(TorchOps(x.device), x, positions.float(), self.description.num_heads).to(x.dtype)


def _write(cache: PlacedCache, key: Tensor, value: Tensor) -> None:
    cache.store[:, cache.fresh] = torch.stack([key, value]).to(cache.store.dtype)
