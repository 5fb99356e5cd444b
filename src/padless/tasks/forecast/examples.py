"""The windows that a forecaster learns from, and its loss on them."""

import numpy as np
import torch

from padless.model import wiring
from padless.runtime.runner import Runner
from padless.tasks.forecast.windows import Windows
from padless.training.recipe import Recipe


class Origins:
    """From `Windows`' arrays, the examples' `channels` and `origins`, `deviations` and `reach`."""

    def __init__(self, arrays: dict[str, np.ndarray], recipe: Recipe) -> None:
        self.windows, self.arrays = Windows(arrays), arrays
        layout = self.windows.layout
        self.sizes = self.costs = np.full(len(arrays["origins"]), layout.lookback // layout.patch)

    def loss(
        self, runner: Runner, chosen: np.ndarray, noise: np.random.Generator | None
    ) -> tuple[torch.Tensor, int]:
        """Twice the pinball loss at 10%, 50% and 90%."""
        channels, put = self.arrays["channels"][chosen], runner.put
        batch = self.windows.batch(channels, self.arrays["origins"][chosen])
        is_known = ~np.isnan(batch.future)
        weights = is_known * self.windows.importance(batch, self.arrays["deviations"][channels])
        future, weights, reach = (
            put(x.astype(np.float32)) for x in (np.nan_to_num(batch.future), weights, self.arrays["reach"])
        )
        patches, positions, packing = batch.packed()
        linear, encoded = wiring.series_encoder(
            runner.model, put(patches), put(batch.history), put(positions), packing
        )
        linear, encoded = linear.float(), encoded.float().reshape(len(chosen), 3, -1)
        error = future - linear - encoded[:, 0] * reach
        down, up = (encoded[:, 1:].clamp(-5, 5).exp() * reach).unbind(1)
        losses = sum(
            torch.maximum(q * e, (q - 1) * e)
            for q, e in ((0.1, error + down), (0.5, error), (0.9, error - up))
        )
        return 2 * (losses * weights).sum(), int(is_known.sum())
