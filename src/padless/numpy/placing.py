"""A packed or a cached layout as the arrays that the kernels take."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from padless.model.layouts import CachedLayout, Layout, PackedLayout
from padless.model.packing import positions_of
from padless.model.position_tables import table_length

NO_NUMBERS, NO_CELLS, NO_TABLE = np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros((0, 0), np.int32)


class Arrays(NamedTuple):
    """Those that a layout lacks are empty."""

    query_offsets: np.ndarray
    key_offsets: np.ndarray
    query_positions: np.ndarray  # only for rotary attention
    key_positions: np.ndarray
    table: np.ndarray
    lengths: np.ndarray
    fresh: np.ndarray
    stores: np.ndarray  # (layers, capacity, keys and values)


class Case(NamedTuple):
    """All that decides which kernels are called."""

    is_step: bool  # or else a packed batch
    holds_keys: bool
    writes_cache: bool
    positions: int  # how many the rotary tables need


@dataclass
class Placed(Layout):
    arrays: Arrays
    case: Case
    weights: list[np.ndarray] | None = None

    def __post_init__(self) -> None:
        self.holds_keys = self.case.holds_keys


class Placer:
    """Places layouts for the attention sublayers of one stack, which keep their keys in one array."""

    def __init__(self, layers: int, key_width: int, is_rotary: bool, precision: str) -> None:
        self.is_rotary = is_rotary
        # Reading the cache is bound by memory, and bfloat16 is as fine as the other precisions need.
        self.no_stores = np.zeros(
            (layers, 0, 2 * key_width), np.float32 if precision == "float32" else np.uint16
        )

    def __call__(self, layout: object, queries: int = 0, keys: int = 0) -> Placed:
        """`queries` and `keys` count a packed batch's rows, filler included."""
        if isinstance(layout, CachedLayout):
            if isinstance(layout.placed, Placed):
                return layout.placed
            positions = layout.lengths - 1 if self.is_rotary else NO_NUMBERS
            cached = layout.table, layout.lengths, layout.fresh, self.stores(layout)
            case = Case(True, layout.holds_keys, not layout.holds_keys, self._reach(positions))
            layout.placed = Placed(Arrays(NO_NUMBERS, NO_NUMBERS, positions, positions, *cached), case)
            return layout.placed
        if not isinstance(layout, PackedLayout):
            raise (layout if isinstance(layout, Layout) else Layout()).refused_by("NumPy")
        query_positions = key_positions = NO_NUMBERS
        if self.is_rotary:
            query_positions = positions_of(layout.query_offsets, queries)
            key_positions = positions_of(layout.key_offsets, keys)
        cache = layout.cache
        fresh, stores = (NO_CELLS, self.no_stores) if cache is None else (cache.fresh, self.stores(cache))
        offsets = layout.query_offsets, layout.key_offsets
        arrays = Arrays(*offsets, query_positions, key_positions, NO_TABLE, NO_NUMBERS, fresh, stores)
        reach = max(self._reach(query_positions), self._reach(key_positions))
        return Placed(arrays, Case(False, False, cache is not None, reach), layout.weights)

    def stores(self, cache: CachedLayout) -> np.ndarray:
        stores = cache.stores.get(self, self.no_stores)
        assert isinstance(stores, np.ndarray)
        if stores.shape[1] < cache.capacity:
            grown = np.empty((len(stores), cache.capacity, stores.shape[2]), stores.dtype)
            grown[:, : stores.shape[1]] = stores
            stores = cache.stores[self] = grown
        return stores

    def _reach(self, positions: np.ndarray) -> int:
        return table_length(positions) if self.is_rotary else 0
