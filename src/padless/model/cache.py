"""The key/value cache of a decoder."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from padless.model.layouts import CachedLayout


@dataclass
class Cache:
    """The state of some rows that are being decoded. It is the caller's, so a model can serve many."""

    target: CachedLayout = field(default_factory=CachedLayout)  # for self attention
    memory: CachedLayout | None = field(default_factory=lambda: CachedLayout(holds_keys=True))  # and cross

    def select(self, rows: ArrayLike) -> None:
        """Go on with these rows, in this order. A row may be left out or repeated."""
        chosen = np.asarray(rows, np.int64)
        self.target.select(chosen)
        if self.memory is not None:
            self.memory.select(chosen)
