"""A checkpoint's arrays, as the layers ask for them while they are built."""

from dataclasses import dataclass, field, replace

import numpy as np

from padless.checkpoint import Checkpoint, Folder


@dataclass(frozen=True)
class Weights:
    saved: Checkpoint
    folder: Folder  # for messages
    precision: str  # of the matrix products
    threads: int = 1  # that may work on one call
    prefix: str = ""
    taken: dict[str, tuple[int, ...]] = field(default_factory=dict)  # the shapes, by full name

    def of(self, part: str) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{part}.")

    def take(self, name: str, *shape: int) -> np.ndarray:
        """Kernels do not check their indices, so the shape is checked here."""
        name = self.prefix + name
        self.saved.check_shape(name, shape, self.folder)
        self.taken[name] = shape
        return np.asarray(self.saved.weights[name], np.float32)
