"""A packed or a cached layout as tensors on the model's device, made once and without waiting for it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from padless.model.layouts import CachedLayout, Layout, PackedLayout
from padless.model.packing import positions_of
from padless.torch.ops import to_device

MOST_CELLS_PER_TOKEN = 3  # on one padded grid. With more, sequences of unlike lengths get grids of their own


@dataclass(frozen=True)
class Sequences:
    """One side of a packed batch, and where its tokens go on some padded grids."""

    offsets: Tensor
    longest: int
    positions: Tensor  # of each real token in its sequence
    cells: Tensor  # and on the grids, flattened and laid end to end
    masks: tuple[Tensor, ...]  # each grid's, (sequences, longest)
    lengths: tuple[int, ...]  # on a CPU, which may take the sequences one by one


@dataclass(frozen=True)
class PlacedCache(Layout):
    fresh: Tensor
    table: Tensor  # (rows, longest)
    lengths: Tensor
    store: Tensor  # one attention's keys and values, (2, capacity, width)
    holds_keys: bool = False


@dataclass(frozen=True)
class PlacedPacking(Layout):
    queries: Sequences
    keys: Sequences
    cache: PlacedCache | None = None


def place(layout: Layout, owner: nn.Module, like: Tensor) -> Layout:
    """Any other layout comes back as it is. `owner` is the `Attend` whose keys a cache is to hold."""
    if isinstance(layout, CachedLayout):
        return place_cache(layout, owner, like)
    if not isinstance(layout, PackedLayout):
        return layout
    if not isinstance(layout.placed, PlacedPacking):
        layout.placed = _place_packing(layout, like.device)
    if layout.cache is None:
        return layout.placed
    return replace(layout.placed, cache=place_cache(layout.cache, owner, like))


def place_cache(cache: CachedLayout, owner: nn.Module, like: Tensor) -> PlacedCache:
    """The first keys that an attention stores are `like` these, in width, type and device."""
    store = cache.stores.get(owner)
    if not isinstance(store, Tensor):
        store = like.new_zeros(2, 0, like.shape[-1])
    if store.shape[1] < cache.capacity:
        store = cache.stores[owner] = nn.functional.pad(store, (0, 0, 0, cache.capacity - store.shape[1]))
    if not isinstance(cache.placed, PlacedCache):
        cache.placed = PlacedCache(
            fresh=to_device(cache.fresh.astype(np.int64), like.device),
            table=to_device(cache.table[:, : cache.lengths.max(initial=1)], like.device),
            lengths=to_device(cache.lengths, like.device),
            store=store,
            holds_keys=cache.holds_keys,
        )
    return replace(cache.placed, store=store)


def _place_packing(layout: PackedLayout, device: torch.device) -> PlacedPacking:
    groups = _groups(np.maximum(np.diff(layout.query_offsets), np.diff(layout.key_offsets)))
    queries = _sequences(layout.query_offsets, groups, device)
    is_self_attention = layout.key_offsets is layout.query_offsets
    return PlacedPacking(
        queries, queries if is_self_attention else _sequences(layout.key_offsets, groups, device)
    )


def _groups(lengths: np.ndarray) -> list[np.ndarray]:
    """Which sequences share a grid. So memory follows the real tokens, even with one long text in a batch."""
    if len(lengths) * lengths.max(initial=0) <= MOST_CELLS_PER_TOKEN * lengths.sum():
        return [np.arange(len(lengths))]
    sizes = np.ceil(np.log2(np.maximum(lengths, 8)))
    return [np.flatnonzero(sizes == size) for size in np.unique(sizes)]


def _sequences(offsets: np.ndarray, groups: list[np.ndarray], device: torch.device) -> Sequences:
    lengths, positions = np.diff(offsets), positions_of(offsets, offsets[-1])
    first_cells, masks, used = np.empty_like(lengths), [], 0
    for group in groups:
        mask = np.arange(lengths[group].max(initial=1)) < lengths[group, None]
        first_cells[group] = used + np.arange(len(group)) * mask.shape[1]
        masks.append(to_device(mask, device))
        used += mask.size
    return Sequences(
        offsets=to_device(offsets.astype(np.int32), device),
        longest=int(lengths.max(initial=1)),
        positions=to_device(positions, device),
        cells=to_device(np.repeat(first_cells, lengths) + positions, device),
        masks=tuple(masks),
        lengths=tuple(lengths.tolist()) if device.type == "cpu" else (),
    )
