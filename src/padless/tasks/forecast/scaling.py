"""From a window of a series to the network's inputs, and from its outputs to quantiles in the series' units.

`xp` is NumPy, or PyTorch when these lines are traced into an exported graph.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from padless.tasks.forecast.settings import ForecastSettings, Layout

LARGEST_INPUT = 8.0


class NetworkInputs(NamedTuple):
    """As in a `Batch`."""

    history: Any
    patches: Any
    centre: Any
    scale: Any


def network_inputs(
    xp: ModuleType, layout: Layout, past: Any, volatility: Any, covariates: Any, numbers: Any
) -> NetworkInputs:
    """Each window scaled by its own past, and cut into patches.

    `past` is (windows, lookback + 1) and `covariates` (windows, covariates, lookback). `volatility`, and the
    origins' `numbers` in the calendar, are (windows, 1).
    """
    if layout.are_prices:
        centre, scale = past[:, -1:], volatility.clip(min=1e-9)
        history = (past[:, 1:] - past[:, :-1]) / scale
    else:
        centre = past[:, 1:].mean(1, keepdims=True)
        history = past[:, 1:] - centre
        scale = xp.maximum(_spread(xp, history), xp.maximum(volatility, 1e-9 * (1 + abs(centre))))
        history = history / scale
    # Prices show the sizes of their returns too, which is what volatility follows.
    inputs = [history[:, None]]
    if layout.are_prices:
        inputs.append(abs(history[:, None]))
    if covariates.shape[1]:
        covariates = covariates - covariates.mean(-1, keepdims=True)
        inputs.append(covariates / (_spread(xp, covariates) + 1e-12))
    stacked = xp.concatenate([_single(xp, x) for x in inputs], 1).clip(-LARGEST_INPUT, LARGEST_INPUT)
    count, rows = layout.lookback // layout.patch, stacked.shape[1]
    pieces = stacked.reshape(-1, rows, count, layout.patch).swapaxes(1, 2)
    history, patches = _single(xp, history), pieces.reshape(-1, count, rows * layout.patch)
    if layout.seasons:
        turns = numbers * xp.asarray(2 * np.pi / np.array(layout.seasons))
        calendar = _single(xp, xp.concatenate([xp.sin(turns), xp.cos(turns)], 1))
        history = xp.concatenate([history, calendar], 1)
        patches = xp.concatenate([patches, xp.tile(calendar[:, None], (1, count, 1))], -1)
    return NetworkInputs(history, patches, centre, scale)


def band(xp: ModuleType, settings: ForecastSettings, linear: Any, encoded: Any) -> tuple[Any, Any]:
    """The median, and how far the band reaches down and up."""
    reach = xp.asarray(np.array(settings.reach))
    return (
        linear + settings.trust * encoded[:, 0] * reach,
        xp.exp(encoded[:, 1:].clip(-5, 5)).swapaxes(0, 1) * reach,
    )


def quantiles(xp: ModuleType, settings: ForecastSettings, median: Any, reaches: Any) -> Any:
    """(levels, windows, horizon). They cannot cross: each is a positive reach times a higher offset."""
    offsets = xp.asarray(np.array(settings.offsets)[:, None, None])
    return median + offsets * xp.where(offsets < 0, reaches[0], reaches[1])


def in_units(xp: ModuleType, layout: Layout, centre: Any, scale: Any, x: Any) -> Any:
    values = centre + scale * x
    return xp.exp(values) if layout.are_prices else values


def _single(xp: ModuleType, x: Any) -> Any:
    return xp.asarray(x, dtype=xp.float32)


def _spread(xp: ModuleType, centred: Any) -> Any:
    return xp.sqrt(xp.einsum("...t,...t->...", centred, centred) / centred.shape[-1])[..., None]
