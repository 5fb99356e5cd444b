"""Forecasts from every origin of a period, scored beside plain baselines, and a verdict on them."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from padless.tasks.forecast.linear import Fit
from padless.tasks.forecast.windows import Batch, Windows, recent_mean

LEVELS = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])
LOWER, MEDIAN, UPPER = 1, 3, 5
RISKMETRICS_HALF_LIFE = 11.2  # a decay of 0.94
CHANCE = 0.025  # of claiming skill where there is none
FEWEST_INDEPENDENT = 10  # horizons in the period, below which no verdict is safe
VALUES_AT_ONCE = 2**20
TITLES = {
    "model": "the model",
    "without_encoder": "its linear path alone",
    "last_value": "the last value",
    "seasonal_naive": "the last season",
    "linear": "least squares",
    "random_walk": "a random walk",
}

# From channels, origins and their batch: forecasts by name, each (levels or 1, windows, horizon), normalised.
Method = Callable[[np.ndarray, np.ndarray, Batch], dict[str, np.ndarray]]


def baselines(windows: Windows, season: int | None, linear: Fit | None) -> Method:
    steps = np.arange(windows.layout.horizon)
    deviations = np.sqrt(recent_mean(np.diff(windows.observed, prepend=np.nan) ** 2, RISKMETRICS_HALF_LIFE))
    cone = np.array([NormalDist().inv_cdf(level) for level in LEVELS])[:, None, None] * np.sqrt(steps + 1)

    def forecast(channels: np.ndarray, origins: np.ndarray, batch: Batch) -> dict[str, np.ndarray]:
        def at(places: np.ndarray) -> np.ndarray:
            return ((windows.filled[channels[:, None], places.clip(0)] - batch.centre) / batch.scale)[None]

        found = {"last_value": at(origins[:, None] - 1 + 0 * steps)}
        if season:
            found["seasonal_naive"] = at(origins[:, None] - season + steps % season)
        if linear:
            found["linear"] = linear(batch)[None]
        return found | {
            "random_walk": found["last_value"] + cone * deviations[channels, origins - 1, None] / batch.scale
        }

    return forecast


@dataclass
class Backtest:
    summary: dict[str, Any]
    origins: np.ndarray  # of the first channel's windows
    band: np.ndarray  # its lower, median and upper forecasts of the horizon's last step


def backtest(
    windows: Windows,
    methods: list[Method],
    start: int,
    stop: int,
    units: np.ndarray,
    at_once: int | None = None,
) -> Backtest | None:
    """Errors are divided by each channel's unit. Only observed values are scored."""
    every_channel, every_origin = windows.within(start, stop)
    if not len(every_origin):
        return None
    layout, band = windows.layout, []
    sums: dict[str, np.ndarray] = {}
    by_origin: dict[str, np.ndarray] = {}
    at_once = at_once or max(1, VALUES_AT_ONCE // (layout.lookback + len(LEVELS) * layout.horizon))
    for top in range(0, len(every_origin), at_once):
        channels, origins = every_channel[top : top + at_once], every_origin[top : top + at_once]
        batch = windows.batch(channels, origins)
        truth = windows.in_units(batch, batch.future)
        is_known = ~np.isnan(truth)
        for name, found in (pair for method in methods for pair in method(channels, origins, batch).items()):
            forecast = windows.in_units(batch, found)
            errors = np.where(is_known, truth - forecast, 0) / units[channels, None]
            error = errors[len(errors) // 2]
            # A point forecast is each of its quantiles, and the levels average a half.
            levels = LEVELS[:, None, None] if len(errors) > 1 else 0.5
            inside = (
                np.sum(is_known & (errors[LOWER] >= 0) & (errors[UPPER] <= 0)) if len(errors) > 1 else np.nan
            )
            pinball = np.sum(errors * (levels - (errors < 0))) / len(errors)
            sums[name] = sums.get(name, 0) + np.array(
                [is_known.sum(), np.abs(error).sum(), np.sum(error**2), pinball, inside]
            )
            np.add.at(
                by_origin.setdefault(name, np.zeros(stop - start)), origins - start, np.abs(error).sum(1)
            )
            if name == "model":
                band.append(forecast[[LOWER, MEDIAN, UPPER]][:, channels == 0, -1])

    scores = {
        score: {name: float(one[n] / one[0]) for name, one in sums.items() if not np.isnan(one[n])}
        for n, score in enumerate(("mae", "mse", "pinball", "coverages"), 1)
    }
    rival = min(sorted(sums.keys() - {"model", "without_encoder"}), key=scores["mae"].__getitem__)
    scored = np.unique(every_origin) - start
    chance = chance_of_gains((by_origin[rival] - by_origin["model"])[scored], layout.horizon)
    summary = {
        "windows": len(scored),
        "coverage": scores["coverages"]["model"],
        "beats_baseline": chance is not None and chance < CHANCE,
        "best_baseline": rival,
        "p_value": chance,
        "verdict": _verdict(scores["mae"], rival, chance),
    }
    return Backtest(summary | scores, every_origin[every_channel == 0], np.concatenate(band, 1))


def chance_of_gains(gains: np.ndarray, horizon: int) -> float | None:
    """How often luck alone would give as high a mean; None if there are too few.

    It is Diebold and Mariano's test, with Newey and West's variance, since neighbouring windows share values.
    """
    count, lags = len(gains), 2 * horizon + round(len(gains) ** (1 / 3))
    if count < FEWEST_INDEPENDENT * horizon or count < 20:
        return None
    spectrum = np.abs(np.fft.rfft(gains - gains.mean(), 2 * count)) ** 2
    covariances = np.fft.irfft(spectrum)[:lags] / count
    variance = 2 * covariances @ (1 - np.arange(lags) / lags) - covariances[0]
    if variance <= 0:
        return 0.5 if gains.mean() <= 0 else 0.0
    # A variance from few independent stretches is itself unsure, so the statistic is marked down.
    return NormalDist().cdf(-gains.mean() / np.sqrt(variance / count) / (1 + 1.5 * lags / count))


def _verdict(mae: dict[str, float], rival: str, chance: float | None) -> str:
    change = mae["model"] / mae[rival] - 1 if mae[rival] else 0.0
    size = "the same" if abs(change) < 5e-4 else f"{abs(change):.1%} {'higher' if change > 0 else 'lower'}"
    if chance is not None and chance < CHANCE:
        return (
            f"The model beats the best baseline, {TITLES[rival]}: its error is {size}, by more than chance."
        )
    doubt = (
        ", but the backtest is too short to tell that from chance"
        if chance is None
        else ", which could be chance"
    )
    claim = f"The model does not beat {TITLES[rival]}: its error is {size}"
    return f"{claim}{doubt}." if size.endswith("lower") else f"{claim}."
