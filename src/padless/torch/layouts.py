"""A packing or a cache as tensors on the model's device, made once and without waiting for the device."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from padless.core.cache import Cells
from padless.core.packing import Packing, positions_of
from padless.torch.ops import to_device


class Sequences(NamedTuple):
    offsets: Tensor
    positions: Tensor  # of each real token in its sequence
    cells: Tensor  # and in a flat grid (sequences, longest)
    real: Tensor  # that grid's mask
    lengths: tuple[int, ...]  # on a CPU, which may take the sequences one by one


class PlacedPacking(NamedTuple):
    queries: Sequences
    keys: Sequences


class PlacedCells(NamedTuple):
    store: Tensor  # one layer's keys and values, (2, capacity, width)
    fresh: Tensor
    table: Tensor  # (rows, longest)
    lengths: Tensor


def place(mask: Any, owner: nn.Module, like: Tensor) -> Any:
    """Any other mask comes back as it is. `owner` is the `Attend` whose keys, `like` these, a cache holds."""
    if isinstance(mask, Packing):
        if "placed" not in vars(mask):
            queries = keys = _sequences(mask.query_offsets, like.device)
            if mask.key_offsets is not mask.query_offsets:
                keys = _sequences(mask.key_offsets, like.device)
            vars(mask)["placed"] = PlacedPacking(queries, keys)
        return vars(mask)["placed"]
    if isinstance(mask, Cells):
        made_for, tensors = vars(mask).get("placed", (None, ()))
        if made_for is not mask.lengths:  # every change to the cells gives them new lengths
            arrays = mask.fresh.astype(np.int64), mask.table[:, : mask.lengths.max(initial=1)], mask.lengths
            tensors = tuple(to_device(array, like.device) for array in arrays)
            vars(mask)["placed"] = mask.lengths, tensors
        store = mask.stores[owner] if owner in mask.stores else like.new_zeros(2, 0, like.shape[-1])
        if store.shape[1] < mask.capacity:
            store = mask.stores[owner] = nn.functional.pad(store, (0, 0, 0, mask.capacity - store.shape[1]))
        return PlacedCells(store, *tensors)
    return mask


def _sequences(offsets: np.ndarray, device: torch.device) -> Sequences:
    lengths = np.diff(offsets)
    real = np.arange(lengths.max(initial=1)) < lengths[:, None]
    arrays = offsets.astype(np.int32), positions_of(offsets, offsets[-1]), np.flatnonzero(real), real
    tensors: Any = (to_device(array, device) for array in arrays)
    return Sequences._make([*tensors, tuple(lengths.tolist()) if device.type == "cpu" else ()])
