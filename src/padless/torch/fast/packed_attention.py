"""Attention on sequences that lie end to end, by the best way that the device has."""

from collections.abc import Callable

import torch
from torch import Tensor

from padless.model.attention import AttentionDescription
from padless.torch.fast.placing import PlacedPacking, Sequences

WORK_WORTH_A_CALL = 2**20  # queries times keys times width
FLASH_IS_BUILT = torch.backends.cuda.is_flash_attention_available() and torch.version.hip is None

# Attention on a padded batch, from its queries, keys, values and mask, and whether it is causal.
Padded = Callable[[Tensor, Tensor, Tensor, Tensor | None, bool], Tensor]


def attend_packed(
    padded: Padded,
    description: AttentionDescription,
    inputs: tuple[Tensor, Tensor, Tensor],
    layout: PlacedPacking,
    causal: bool,
) -> Tensor:
    """`inputs` are the queries, keys and values of the real tokens, each (tokens, width)."""
    query, key, value = inputs
    queries, keys = layout.queries, layout.keys
    fits_flash = description.head_width % 8 == 0 and description.head_width <= 128 and not description.dropout
    if fits_flash and has_flash(query):
        return _flash(inputs, layout, description.num_heads, causal)
    if query.is_cpu and queries.longest * keys.longest * key.shape[1] >= WORK_WORTH_A_CALL:
        sequences = zip(
            query.split(queries.lengths), key.split(keys.lengths), value.split(keys.lengths), strict=True
        )
        return torch.cat([padded(q[None], k[None], v[None], None, causal)[0] for q, k, v in sequences])
    grids = zip(
        _on_grids(query, queries), _on_grids(key, keys), _on_grids(value, keys), keys.masks, strict=True
    )
    mixed = [padded(q, k, v, mask, causal).flatten(0, 1) for q, k, v, mask in grids]
    return (mixed[0] if len(mixed) == 1 else torch.cat(mixed)).index_select(0, queries.cells)


def has_flash(x: Tensor) -> bool:
    """Whether FlashAttention can take packed sequences as they lie. It needs what native bfloat16 needs."""
    return (
        x.is_cuda
        and x.dtype == torch.bfloat16
        and FLASH_IS_BUILT
        and torch.cuda.get_device_capability(x.device) >= (8, 0)
    )


def _flash(
    inputs: tuple[Tensor, Tensor, Tensor], layout: PlacedPacking, num_heads: int, causal: bool
) -> Tensor:
    from torch.nn.attention.varlen import varlen_attn

    query, key, value = (x.unflatten(1, (num_heads, -1)) for x in inputs)
    queries, keys = layout.queries, layout.keys
    window = (-1, 0) if causal else (-1, -1)
    mixed = varlen_attn(
        query, key, value, queries.offsets, keys.offsets, queries.longest, keys.longest, window_size=window
    )
    assert isinstance(mixed, Tensor)
    return mixed.flatten(1)


def _on_grids(x: Tensor, sequences: Sequences) -> list[Tensor]:
    sizes, width = [mask.numel() for mask in sequences.masks], x.shape[1]
    flat = x.new_zeros(sum(sizes), width).index_copy_(0, sequences.cells, x)
    grids = [flat] if len(sizes) == 1 else flat.split(sizes)  # splitting costs a copy on the way back
    return [grid.view(*mask.shape, width) for grid, mask in zip(grids, sequences.masks, strict=True)]
