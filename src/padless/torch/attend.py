"""The part that mixes tokens, and so the only one that knows how they are laid out."""

import torch
from torch import Tensor, nn

from padless.core.cache import Cells
from padless.core.heads import rotate_heads
from padless.core.packing import Packing
from padless.core.settings import AttentionSettings
from padless.core.wiring import Watched
from padless.torch.functional import attention_weights, scaled_dot_product_attention
from padless.torch.layouts import PlacedCells, PlacedPacking, Sequences, place
from padless.torch.ops import TorchOps

Mask = Tensor | Packing | Cells | Watched | None
WORK_WORTH_A_CALL = 2**20  # queries times keys times width
FLASH_IS_BUILT = torch.backends.cuda.is_flash_attention_available() and torch.version.hip is None


class Attend(nn.Module):
    """Attention in every head, on projected queries, keys and values. It has no weights."""

    def __init__(self, settings: AttentionSettings) -> None:
        super().__init__()
        self.settings = settings

    def forward(self, query: Tensor, key: Tensor, value: Tensor, *, mask: Mask, causal: bool) -> Tensor:
        if mask is not None and not isinstance(mask, (Tensor, Watched)):
            placed = place(mask, self, query)
            if isinstance(placed, PlacedCells):
                return self._cached(query, key, value, placed)
            if isinstance(placed, PlacedPacking):
                return self._packed(query, key, value, placed, causal)
            raise ValueError(f"a mask must be a boolean tensor, not a {type(mask).__name__}")
        if query.ndim != 3:
            raise ValueError(f"expected inputs of shape (batch, length, width), got {tuple(query.shape)}")
        if self.settings.rotary:
            query, key = (self._rotated(x, torch.arange(x.shape[1], device=x.device)) for x in (query, key))
        if isinstance(mask, Watched):
            watched, mask = mask, mask.mask
            watched.weights.append(
                attention_weights(self._heads(query), self._heads(key), mask, causal=causal)
            )
        return self._padded(query, key, value, mask, causal)

    def remember(self, cells: Cells, key: Tensor, value: Tensor) -> None:
        """Write keys and values (tokens, width) to the cache's fresh cells."""
        placed = place(cells, self, key)
        placed.store[:, placed.fresh] = torch.stack([key, value])

    def _padded(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool) -> Tensor:
        dropout = self.settings.dropout if self.training else 0.0
        query, key, value = self._heads(query), self._heads(key), self._heads(value)
        mixed = scaled_dot_product_attention(query, key, value, mask, causal=causal, dropout=dropout)
        return mixed.transpose(1, 2).flatten(2)

    def _packed(
        self, query: Tensor, key: Tensor, value: Tensor, packing: PlacedPacking, causal: bool
    ) -> Tensor:
        """Long sequences go one by one, and short ones visit a padded grid. Filler comes out as zeros."""
        (queries, keys), rows = packing, query.shape[0]
        query = self._rotated(query[: queries.cells.shape[0]], queries.positions)
        key, value = self._rotated(key[: keys.cells.shape[0]], keys.positions), value[: keys.cells.shape[0]]
        if self._has_flash(query):
            mixed = self._flash(query, key, value, packing, causal)
        elif (
            queries.lengths and queries.real.shape[1] * keys.real.shape[1] * key.shape[1] >= WORK_WORTH_A_CALL
        ):
            each = (
                query[None].split(queries.lengths, 1),
                *(x[None].split(keys.lengths, 1) for x in (key, value)),
            )
            mixed = torch.cat([self._padded(q, k, v, None, causal)[0] for q, k, v in zip(*each, strict=True)])
        else:
            grids = _on_grid(query, queries), _on_grid(key, keys), _on_grid(value, keys)
            mixed = self._padded(*grids, keys.real, causal)
            mixed = mixed.flatten(0, 1).index_select(0, queries.cells)
        return mixed if rows == mixed.shape[0] else nn.functional.pad(mixed, (0, 0, 0, rows - mixed.shape[0]))

    def _cached(self, query: Tensor, key: Tensor | None, value: Tensor, cells: PlacedCells) -> Tensor:
        """One query for each row. Cross attention brings no keys: they were remembered at the start."""
        if key is not None:
            query, key = self._rotated(query, cells.lengths - 1), self._rotated(key, cells.lengths - 1)
            cells.store[:, cells.fresh] = torch.stack([key, value])
        in_use = torch.arange(cells.table.shape[1], device=query.device) < cells.lengths[:, None]
        keys, values = cells.store[:, cells.table]
        return self._padded(query[:, None], keys, values, in_use, False)[:, 0]

    def _has_flash(self, query: Tensor) -> bool:
        width, dropout = query.shape[-1] // self.settings.num_heads, self.settings.dropout * self.training
        return has_flash(query) and width % 8 == 0 and width <= 128 and not dropout

    def _flash(
        self, query: Tensor, key: Tensor, value: Tensor, packing: PlacedPacking, causal: bool
    ) -> Tensor:
        from torch.nn.attention.varlen import varlen_attn

        heads = (x.unflatten(1, (self.settings.num_heads, -1)) for x in (query, key, value))
        spans = *(side.offsets for side in packing), *(side.real.shape[1] for side in packing)
        return varlen_attn(*heads, *spans, window_size=(-1, 0 if causal else -1)).flatten(1)  # type: ignore

    def _rotated(self, x: Tensor, positions: Tensor) -> Tensor:
        if not self.settings.rotary:
            return x
        return rotate_heads(TorchOps(x.device), x, positions.float(), self.settings.num_heads).to(x.dtype)

    def _heads(self, x: Tensor) -> Tensor:
        """(batch, length, width) to (batch, heads, length, head width)."""
        (batch, length, width), heads = x.shape, self.settings.num_heads
        return x.view(batch, length, heads, width // heads).transpose(1, 2)


def has_flash(x: Tensor) -> bool:
    """Whether FlashAttention can take packed sequences as they lie. It needs what native bfloat16 needs."""
    return (
        x.is_cuda
        and x.dtype == torch.bfloat16
        and FLASH_IS_BUILT
        and torch.cuda.get_device_capability(x.device) >= (8, 0)
    )


def _on_grid(x: Tensor, sequences: Sequences) -> Tensor:
    grid = x.new_zeros(sequences.real.numel(), x.shape[1]).index_copy_(0, sequences.cells, x)
    return grid.view(*sequences.real.shape, x.shape[1])
