"""How a series is cut into periods for training, validation and the backtest, and into windows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from padless.data.series.series import Series
from padless.errors import PadlessError, notify
from padless.model.settings import check_positive
from padless.tasks.forecast.settings import Layout

SHARES = 0.65, 0.15  # for training and validation; the rest is the backtest's
LONGEST_HORIZON = 2000
PATCHES = 16


class Periods(NamedTuple):
    """The steps at which training, validation and the backtest end."""

    trained: int
    seen: int
    tested: int


def periods_of(series: Series, horizon: int, split: Sequence[int] | None) -> Periods:
    check_positive(horizon=horizon)
    if horizon > LONGEST_HORIZON:
        raise PadlessError(f"--horizon may be at most {LONGEST_HORIZON:,} steps, not {horizon:,}")
    least = 24 + 2 * horizon, horizon + 2, horizon
    if split is None:
        needed = int(max(least[0] / SHARES[0], least[1] / SHARES[1])) + 1
        if len(series) < needed:
            raise PadlessError(
                f"{series.name} has {len(series):,} steps, too few to train for a horizon of {horizon:,} "
                f"and test it: that takes {needed:,}. Lower --horizon, or give more rows."
            )
        return Periods(round(SHARES[0] * len(series)), round(sum(SHARES) * len(series)), len(series))
    is_short = any(size < floor for size, floor in zip(split, least, strict=False))
    if len(split) != 3 or is_short or sum(split) > len(series):
        raise PadlessError(
            f"--split takes the steps for training, validation and the backtest: at least {least}, and "
            f"at most {len(series):,} in all, not {tuple(split)}"
        )
    return Periods(split[0], split[0] + split[1], sum(split))


def layout_of(series: Series, horizon: int, trained: int) -> Layout:
    seasons = tuple(season for season in series.calendar.seasons if 3 * season <= trained)
    short_seasons = [3 * season for season in seasons if season <= 200]
    wanted = 64 if series.are_prices else max(5 * horizon, 96, *short_seasons)
    lookback = max(min(2 ** round(math.log2(wanted)), 512, 2 ** int(math.log2(trained / 6))), 4)
    patch = max(lookback // PATCHES, 4 if lookback > 8 else 2)
    return Layout(lookback, patch, horizon, series.are_prices, seasons)


def long_enough_to_train(series: Series, horizon: int, split: Sequence[int] | None) -> Series:
    """Without the series that the model would be unable to forecast."""
    return long_enough(series, layout_of(series, horizon, periods_of(series, horizon, split).trained).patch)


def long_enough(series: Series, least: int) -> Series:
    """Without the series that have fewer than `least` values of some target. Those are named."""
    counts = np.sum(~np.isnan(series.target_values), -1)
    kept = counts.min(1) >= least
    if kept.all():
        return series
    if not kept.any():
        name = series.channel_names[counts.argmin()]
        raise PadlessError(f"{series.name} has {counts.min()} values of {name}; the model needs {least}")
    names = ", ".join(np.array(series.series)[~kept])
    notify(f"{series.name}: left out {np.sum(~kept):,} series with fewer than {least} values: {names:.200}")
    return series.keeping(kept)
