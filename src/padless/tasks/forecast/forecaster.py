"""The forecaster that users hold."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import msgspec
import numpy as np

from padless.core.checkpoint import Checkpoint, Folder
from padless.core.errors import PadlessError
from padless.data.series.calendar import Calendar
from padless.data.series.read import Series, read_series
from padless.tasks.forecast import scaling
from padless.tasks.forecast.backtest import Backtest, backtest, baselines
from padless.tasks.forecast.examples import run_network
from padless.tasks.forecast.linear import Sample, least_squares
from padless.tasks.forecast.result import Forecast
from padless.tasks.forecast.windows import Batch, Layout, Windows, to_arrays
from padless.tasks.model import TaskModel

MOST_FITTED = 60_000  # windows, by least squares
MOST_VALUES = 32 * 10**6  # in those windows
WINDOWS_AT_ONCE = 64
READING = "target", "time", "series", "covariate", "date_order", "decimal"


class Habits(msgspec.Struct, kw_only=True, frozen=True):
    layout: Layout
    calendar: Calendar
    targets: list[str]
    covariates: list[str]
    trained_until: int  # the time of the last step of training
    seen_until: int  # and of validation; a backtest starts after it
    left_out: tuple[int, int] | None  # the first and last times of the rows that a `split` left unused
    reach: list[float]  # of the 80% band at each step ahead, before the network stretches it
    offsets: list[float]  # each level's quantile, in those stretched reaches from the median
    trust: float = 1.0  # how much of the encoder's shift of the median to take
    int8_keeps_score: bool = False


class Forecaster(TaskModel):
    verb, habits_kind = "forecast", Habits

    def __init__(
        self, saved: Checkpoint, folder: Folder = "the model", *, precision: str = "auto", **machine: Any
    ) -> None:
        if precision not in ("auto", "float32"):
            raise PadlessError(f"forecasts run in float32, not {precision}")
        super().__init__(saved, folder, precision="float32", **machine)

    @property
    def horizon(self) -> int:
        return self.habits.layout.horizon

    @classmethod
    def train(
        cls, source: Any, horizon: int, *, split: Sequence[int] | None = None, **options: Any
    ) -> "Forecaster":
        """From a file, files or a data frame; its last fifth is left for the backtest.

        The options are those of `data.series.read.read_series` and `training.start.train`.
        """
        from padless.tasks.forecast.train import train  # it needs this class
        from padless.training import start

        reading = {name: options.pop(name, None) for name in READING}
        return start.train(cls, partial(train, source, reading, horizon, split), **options)

    def read(self, source: Any, **reading: Any) -> Series:
        """With the columns that the model was trained on, unless others are named."""
        habits, given = self.habits, {name: value for name, value in reading.items() if value}
        series = read_series(source, **{"target": habits.targets, "covariate": habits.covariates} | given)
        if str(series.calendar) != str(habits.calendar):
            raise PadlessError(
                f"{series.name} has steps of {series.calendar}, and the model of {habits.calendar}"
            )
        if len(series.covariates) != len(habits.covariates):
            raise PadlessError(f"the model takes these covariates: {', '.join(habits.covariates) or 'none'}")
        if habits.layout.are_prices and (series.values[:, : len(series.targets)] <= 0).any():
            raise PadlessError(f"the model forecasts prices, and {series.name} has values of zero or less")
        return series

    def forecast(self, source: Any, *, windows_at_once: int | None = None, **reading: Any) -> Forecast:
        """From the newest rows on, with a backtest on those that came after the model's training."""
        series = self.read(source, **reading)
        windows = Windows(to_arrays(series, self.habits.layout))
        if (known := np.sum(~np.isnan(windows.observed), 1)).min() < windows.layout.patch:
            name = series.channel_names[known.argmin()]
            raise PadlessError(
                f"{series.name} has {known.min()} values of {name}; the model needs {windows.layout.patch}"
            )
        channels = np.arange(len(windows.ends))
        last = series.values[:, : len(series.targets)].reshape(len(channels), -1)[channels, windows.ends - 1]
        return Forecast(
            series, windows.ends, last, self.ahead(windows), self._backtest(series, windows, windows_at_once)
        )

    def evaluate(self, *sources: Any, **reading: Any) -> dict[str, Any]:
        """The backtest alone."""
        forecast = self.forecast(list(sources), **reading)
        if forecast.backtest is None:
            raise PadlessError(forecast.verdict)
        return forecast.backtest

    def ahead(self, windows: Windows) -> np.ndarray:
        """(levels, channels, horizon) from each channel's last value on, in its own units."""
        batch = windows.batch(np.arange(len(windows.ends)), windows.ends)
        return windows.in_units(batch, self.quantiles(batch)["model"])

    def shape(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The linear path's forecast, the median, and how far the band reaches down and up."""
        parts = [slice(top, top + WINDOWS_AT_ONCE) for top in range(0, len(batch.history), WINDOWS_AT_ONCE)]
        with ThreadPoolExecutor(self.threads) as pool:
            runs = list(pool.map(partial(self._network, batch), parts))
        linear, encoded = (np.concatenate(part) for part in zip(*runs, strict=True))
        return linear, *scaling.band(np, self.habits, linear, encoded)

    def quantiles(self, batch: Batch) -> dict[str, np.ndarray]:
        linear, median, reaches = self.shape(batch)
        found = {"model": scaling.quantiles(np, self.habits, median, reaches)}
        return found if self.habits.layout.are_prices else found | {"without_encoder": linear[None]}

    def _network(self, batch: Batch, rows: slice) -> list[np.ndarray]:
        part = Batch(*(array[rows] for array in vars(batch).values()))
        return [self.runner.get(x) for x in run_network(self.runner, part)]

    def _backtest(self, series: Series, windows: Windows, at_once: int | None) -> Backtest | None:
        habits, layout, times = self.habits, windows.layout, series.times(np.arange(len(series)))
        trained, seen = np.searchsorted(times, [habits.trained_until, habits.seen_until], "right").tolist()
        # A fixed split holds for the rows that it was made on. Fresher ones are tested to their end.
        is_same = habits.left_out is not None and times[-1] <= habits.left_out[1]
        stop = int(np.searchsorted(times, habits.left_out[0])) if habits.left_out and is_same else len(series)
        deviations = channel_deviations(series, trained)
        linear, most = None, min(MOST_VALUES // layout.lookback // (1 + len(series.covariates)), MOST_FITTED)
        if len(windows.within(layout.lookback, trained)[0]) > 2 * layout.lookback:
            linear = least_squares(
                Sample.of(windows, deviations, layout.lookback, trained, most), layout.lookback
            )
        methods = [
            lambda _, __, batch: self.quantiles(batch),
            baselines(windows, _season(series, windows, trained), linear),
        ]
        found = backtest(
            windows, methods, seen, stop, deviations if len(deviations) > 1 else np.ones(1), at_once
        )
        if found is not None:
            found.summary["from"] = series.stamp(seen)
        return found


def channel_deviations(series: Series, steps: int) -> np.ndarray:
    """Over the first steps; over all for a channel that starts later, whose errors only are scaled by it."""
    values = np.ma.masked_invalid(series.values[:, : len(series.targets)].reshape(-1, len(series)))
    early = values[:, : max(steps, 1)].std(1).filled(0)
    found = np.where(early > 0, early, values.std(1).filled(0))
    return np.where(found > 0, found, 1.0)


def _season(series: Series, windows: Windows, steps: int) -> int | None:
    """Of the calendar's, the one that the training period repeats best."""
    past = windows.filled[:, :steps]
    seasons = [round(season) for season in series.calendar.seasons]
    fitting = [season for season in seasons if 2 * season <= steps]
    return min(
        fitting,
        key=lambda n: np.abs(past[:, n:] - past[:, :-n]).mean(),
        default=seasons[0] if seasons else None,
    )
