"""A model on some back end, behind calls that take and give NumPy arrays."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

import padless.numpy
from padless.checkpoint import Checkpoint, Folder
from padless.model import wiring
from padless.model.packing import Packed
from padless.runtime.machine import Machine


@dataclass(frozen=True)
class Runner:
    model: Any  # meets one of the models' protocols, with the back end's own arrays
    put: Callable[[np.ndarray], Any] = np.asarray  # to such an array
    get: Callable[[Any], np.ndarray] = np.asarray  # and back
    # Must surround each call of the model.
    running: Callable[[], AbstractContextManager[object]] = nullcontext

    @classmethod
    def of(cls, saved: Checkpoint, folder: Folder, machine: Machine) -> "Runner":
        """NumPy on a CPU, and PyTorch on any other device."""
        if machine.device != "cpu":
            from padless.runtime.torch_runners import on_accelerator

            return cls(*on_accelerator(saved, folder, machine))
        # glibc hands a batch's memory back, only to fault it in again, unless it has seen a larger block
        # freed. Loading a large model frees one anyway; a small model would run at half its speed.
        np.empty(2**24, np.uint8)
        return cls(padless.numpy.from_checkpoint(saved, folder, machine.precision, machine.threads))

    @classmethod
    def for_training(cls, model: Any, machine: Machine, gradient_sample: float = 0.0) -> "Runner":
        """It shares the PyTorch module's weights and its mode."""
        from padless.runtime.torch_runners import for_training

        return cls(*for_training(model, machine, gradient_sample))

    def encode_texts(self, ids: Packed, types: np.ndarray | None = None) -> np.ndarray:
        """A text encoder's outputs."""
        put = self.put
        with self.running():
            placed_types = None if types is None else put(types)
            return self.get(
                wiring.text_encoder(self.model, put(ids.ids), ids.layout, put(ids.positions), placed_types)
            )
