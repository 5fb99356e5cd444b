"""The network's answer for a window, and the loss that it learns from."""

from typing import Any

import numpy as np
import torch

from padless.core import wiring
from padless.core.packing import Packing
from padless.tasks.forecast.windows import Batch, Windows
from padless.torch.running import Runner
from padless.training.job import Recipe


def run_network(runner: Runner, batch: Batch) -> tuple[Any, Any]:
    """The linear path's forecast, and the encoder's (windows, 3, horizon).

    Those three are a shift of the median, and the logarithms of how far to stretch the band down and up.
    """
    count, length, _ = batch.patches.shape
    offsets = np.arange(count + 1) * length
    patches, positions = batch.patches.reshape(count * length, -1), np.tile(np.arange(length), count)
    put, packing = runner.put, Packing(offsets, offsets)
    linear, encoded = wiring.series_encoder(
        runner.model, put(patches), put(batch.history), put(positions), packing
    )
    return linear, encoded.reshape(count, 3, -1)


class Origins:
    """From `Windows`' arrays, the examples' `channels` and `origins`, `deviations` and `reach`."""

    def __init__(self, arrays: dict[str, np.ndarray], recipe: Recipe) -> None:
        self.windows, self.arrays = Windows(arrays), arrays
        layout = self.windows.layout
        self.sizes = self.costs = np.full(len(arrays["origins"]), layout.lookback // layout.patch)

    def loss(self, runner: Runner, chosen: np.ndarray, noise: np.random.Generator | None) -> tuple[Any, int]:
        """Twice the pinball loss at 10%, 50% and 90%."""
        channels, put = self.arrays["channels"][chosen], runner.put
        batch = self.windows.batch(channels, self.arrays["origins"][chosen])
        is_known = ~np.isnan(batch.future)
        weights = is_known * self.windows.importance(batch, self.arrays["deviations"][channels])
        future, weights, reach = (
            put(x.astype(np.float32)) for x in (np.nan_to_num(batch.future), weights, self.arrays["reach"])
        )
        linear, encoded = (x.float() for x in run_network(runner, batch))
        error = future - linear - encoded[:, 0] * reach
        down, up = (encoded[:, 1:].clamp(-5, 5).exp() * reach).unbind(1)
        losses = sum(
            torch.maximum(q * e, (q - 1) * e)
            for q, e in ((0.1, error + down), (0.5, error), (0.9, error - up))
        )
        return 2 * (losses * weights).sum(), int(is_known.sum())
