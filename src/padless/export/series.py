"""What is exported for a forecaster: one graph from a series' own values to quantiles in its own units."""

from functools import partial

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from padless.data.files.arrays import Arrays
from padless.data.series.series import Series
from padless.export.folder import MODEL
from padless.export.graph import Contents, Graph
from padless.tasks.forecast import scaling
from padless.tasks.forecast.backtest import LEVELS
from padless.tasks.forecast.model import Forecaster
from padless.tasks.forecast.settings import ForecastSettings
from padless.tasks.forecast.windows import HALF_LIVES, Windows, to_arrays
from padless.torch.saving import from_checkpoint


def forecaster(model: Forecaster) -> Contents:
    settings, layout = model.task_settings, model.task_settings.layout
    counted_from = int(settings.calendar.number(np.array(settings.seen_until)))
    inputs = {"values": {0: "batch", 1: "length"}}
    inputs |= {"covariates": {0: "batch", 2: "length"}} if settings.covariates else {}
    inputs |= {"elapsed": {0: "batch"}} if layout.seasons else {}
    trial = partial(_trial, model, counted_from, np.random.default_rng(0))
    graph = Graph(
        from_checkpoint(model.saved, "the model").requires_grad_(False),
        partial(_forecast, settings, counted_from),
        inputs,
        ["quantiles"],
        trial(2, layout.lookback + 9)[0],
        [trial(1, layout.patch), trial(3, layout.lookback), trial(7, 3 * layout.lookback)],
    )
    facts = {
        "targets": settings.targets,
        "covariates": settings.covariates,
        "levels": LEVELS.tolist(),
        "step": str(settings.calendar),
        "counted_from": _counted_from(settings),
    }
    return Contents({MODEL: graph}, None, facts | msgspec.to_builtins(layout))


def _counted_from(settings: ForecastSettings) -> str | int:
    if settings.calendar.in_counts:
        return settings.seen_until
    return str(np.datetime64(settings.seen_until, "us")).removesuffix(".000000")


def _forecast(
    settings: ForecastSettings,
    counted_from: int,
    network: nn.Module,
    values: Tensor,
    covariates: Tensor | None = None,
    elapsed: Tensor | None = None,
) -> Tensor:
    layout, length = settings.layout, values.shape[1]
    observed = values.log() if layout.are_prices else values
    # Before its start a series is taken to have stood still.
    window = (torch.arange(-layout.lookback - 1, 0) + length).clamp(min=0)
    history, patches, centre, scale = scaling.network_inputs(
        torch,
        layout,
        observed[:, window],
        _last_volatility(observed),
        torch.empty(0, 0) if covariates is None else covariates[..., window[1:]],
        None if elapsed is None else (elapsed[:, None] + counted_from + 1).double(),
    )
    linear, encoded = network(patches, history)
    band = scaling.band(torch, settings, linear, encoded.reshape(-1, 3, layout.horizon))
    return scaling.in_units(torch, layout, centre, scale, scaling.quantiles(torch, settings, *band)).swapaxes(
        0, 1
    )


def _last_volatility(observed: Tensor) -> Tensor:
    """Where `windows.recent_mean` runs along a series with gaps, its last value without any is one sum."""
    sizes = (observed[:, 1:] - observed[:, :-1]).abs()
    ages = sizes.shape[1] - torch.arange(sizes.shape[1])
    weights = torch.exp(ages[:, None] * torch.tensor(-np.log(2) / np.array(HALF_LIVES)))
    return (sizes @ (weights / weights.sum(0))).mean(1, keepdim=True)


def _trial(
    model: Forecaster, counted_from: int, random: np.random.Generator, batch: int, length: int
) -> tuple[Arrays, list[np.ndarray]]:
    """Random walks, and what padless itself forecasts for them."""
    settings, elapsed = model.task_settings, int(random.integers(1000))
    moves = random.normal(0, 0.5 / length**0.5, (batch, 1 + len(settings.covariates), length))
    walks = np.exp(moves.cumsum(-1))
    series = Series(
        series=[""] * batch,
        targets=settings.targets[:1],
        covariates=settings.covariates,
        values=walks,
        calendar=settings.calendar,
        first_number=counted_from + elapsed - length + 1,
    )
    inputs = {"values": walks[:, 0], "covariates": walks[:, 1:], "elapsed": np.full(batch, elapsed, np.int64)}
    return inputs, [model.ahead(Windows(to_arrays(series, settings.layout))).swapaxes(0, 1)]
