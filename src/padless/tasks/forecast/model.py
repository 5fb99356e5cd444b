"""The forecaster that users hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from padless.checkpoint import CONFIG, Checkpoint, Folder, damaged
from padless.data.series.read import Precedent, read_series
from padless.data.series.series import Reading, Series
from padless.errors import PadlessError
from padless.host.threads import map_in_threads
from padless.model import wiring
from padless.tasks.forecast import scaling
from padless.tasks.forecast.backtest import LEVELS, Backtest, backtest, baselines
from padless.tasks.forecast.linear import MOST_FITTED, MOST_VALUES, Sample, least_squares
from padless.tasks.forecast.periods import long_enough
from padless.tasks.forecast.result import Forecast
from padless.tasks.forecast.seen import steps_seen
from padless.tasks.forecast.settings import ForecastSettings
from padless.tasks.forecast.time_column import read_by_its_own_time
from padless.tasks.forecast.windows import Batch, Windows, channel_deviations, to_arrays
from padless.tasks.model import TaskModel

WINDOWS_AT_ONCE = 64


class Forecaster(TaskModel):
    verb, task_settings_type = "forecast", ForecastSettings
    task_settings: ForecastSettings
    learns_in_int8 = False

    def __init__(
        self, saved: Checkpoint, folder: Folder = "the model", *, precision: str = "auto", **machine: Any
    ) -> None:
        if precision not in ("auto", "float32"):
            raise PadlessError(f"forecasts run in float32, not {precision}")
        super().__init__(saved, folder, precision="float32", **machine)
        if not self.task_settings.fits(self.settings) or len(self.task_settings.offsets) != len(LEVELS):
            raise damaged(f"{folder}/{CONFIG}", "the sizes of its windows or bands are not its network's")

    @property
    def horizon(self) -> int:
        return self.task_settings.layout.horizon

    @classmethod
    def train(
        cls, source: object, horizon: int, *, split: Sequence[int] | None = None, **options: Any
    ) -> "Forecaster":
        """From a file, files, a data frame or an array; its last fifth is left for the backtest.

        The options are those of `data.series.read.read_series` and `training.session.train`.
        """
        from padless.tasks.forecast.train import train  # it imports PyTorch

        return train(cls, source, horizon, split, **options)

    def read(self, source: object, **reading: Any) -> Series:
        """As the model's own data was read, unless the options of `read_series` say otherwise."""
        settings = self.task_settings
        # The earliest models took closed hours for gaps where a table was short or uneven.
        calendar = settings.calendar if settings.calendar.open_slots or not settings.reading else None
        precedent = Precedent(settings.reading or Reading(), settings.targets, settings.covariates, calendar)
        if settings.reading is None and not reading.get("time") and not isinstance(source, Series):
            series = read_by_its_own_time(source, precedent, reading, settings, self.card)
        else:
            series = read_series(source, precedent=precedent, **reading)
        if str(series.calendar) != str(settings.calendar):
            raise PadlessError(
                f"{series.name} has steps of {series.calendar}, and the model of {settings.calendar}"
            )
        if len(series.covariates) != len(settings.covariates):
            raise PadlessError(
                f"the model takes these covariates: {', '.join(settings.covariates) or 'none'}"
            )
        if settings.layout.are_prices and (series.target_values <= 0).any():
            raise PadlessError(f"the model forecasts prices, and {series.name} has values of zero or less")
        return series

    def forecast(self, source: object, *, windows_at_once: int | None = None, **reading: Any) -> Forecast:
        """From the newest rows on, with a backtest on those that came after the model's training."""
        series = long_enough(self.read(source, **reading), self.task_settings.layout.patch)
        windows = Windows(to_arrays(series, self.task_settings.layout))
        last = series.channels[np.arange(len(windows.ends)), windows.ends - 1]
        return Forecast(
            series, windows.ends, last, self.ahead(windows), self._backtest(series, windows, windows_at_once)
        )

    def evaluate(self, *sources: object, **reading: Any) -> dict[str, Any]:
        """The backtest alone."""
        forecast = self.forecast(sources[0] if len(sources) == 1 else sources, **reading)
        if forecast.backtest is None:
            raise PadlessError(forecast.verdict)
        return forecast.backtest

    def ahead(self, windows: Windows) -> np.ndarray:
        """(levels, channels, horizon) from each channel's last value on, in its own units."""
        batch = windows.batch(np.arange(len(windows.ends)), windows.ends)
        return windows.in_units(batch, self.quantiles(batch)["model"])

    def band(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The linear path's forecast, the median, and how far the band reaches down and up."""
        parts = [batch[top : top + WINDOWS_AT_ONCE] for top in range(0, len(batch.history), WINDOWS_AT_ONCE)]
        runs = map_in_threads(self._network, parts, self.threads)
        linear, encoded = (np.concatenate(part) for part in zip(*runs, strict=True))
        return linear, *scaling.band(np, self.task_settings, linear, encoded)

    def quantiles(self, batch: Batch) -> dict[str, np.ndarray]:
        linear, median, reaches = self.band(batch)
        found = {"model": scaling.quantiles(np, self.task_settings, median, reaches)}
        return found if self.task_settings.layout.are_prices else found | {"without_encoder": linear[None]}

    def _network(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The linear path's forecast, and the encoder's (windows, 3, horizon).

        Those three are a shift of the median, and the logarithms of how far to stretch the band down and up.
        """
        patches, positions, packing = batch.packed()
        put, get = self.runner.put, self.runner.get
        with self.runner.running():
            linear, encoded = wiring.series_encoder(
                self.runner.model, put(patches), put(batch.history), put(positions), packing
            )
        return get(linear), get(encoded).reshape(len(batch.history), 3, -1)

    def _backtest(self, series: Series, windows: Windows, at_once: int | None) -> Backtest | None:
        settings, layout, times = self.task_settings, windows.layout, series.times(np.arange(len(series)))
        seen = steps_seen(series, settings)
        trained = int(np.searchsorted(times, settings.trained_until, "right"))
        # A fixed split holds for the rows that it was made on. Fresher ones are tested to their end.
        is_same = settings.left_out is not None and times[-1] <= settings.left_out[1]
        stop = (
            int(np.searchsorted(times, settings.left_out[0]))
            if settings.left_out and is_same
            else len(series)
        )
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
