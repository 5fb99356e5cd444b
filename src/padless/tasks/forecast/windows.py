"""What the model sees at an origin, which is only ever the past, and what it is asked to foresee."""

from dataclasses import dataclass

import msgspec
import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from padless.data.series.series import Series
from padless.model.layouts import PackedLayout
from padless.tasks.forecast import scaling
from padless.tasks.forecast.settings import Layout

# Volatility is a mean of the sizes of recent, older and much older returns, so a shock fades as markets' do.
HALF_LIVES = 4, 20, 200


@dataclass
class Batch:
    """Values are `centre + scale * x`, or for prices its exponential."""

    history: np.ndarray  # (windows, lookback + calendar features)
    patches: np.ndarray  # (windows, patches, features)
    future: np.ndarray  # (windows, horizon), NaN where nothing was observed
    centre: np.ndarray  # (windows, 1)
    scale: np.ndarray

    def __getitem__(self, rows: slice) -> "Batch":
        return Batch(**{name: array[rows] for name, array in vars(self).items()})

    def packed(self) -> tuple[np.ndarray, np.ndarray, PackedLayout]:
        """Every window's patches one after another, their positions, and where each window begins."""
        count, length, _ = self.patches.shape
        offsets, positions = np.arange(count + 1) * length, np.tile(np.arange(length), count)
        return self.patches.reshape(count * length, -1), positions, PackedLayout(offsets, offsets)


def channel_deviations(series: Series, steps: int) -> np.ndarray:
    """Over the first steps; over all for a channel that starts later, whose errors only are scaled by it."""
    values = np.ma.masked_invalid(series.channels)
    early = values[:, : max(steps, 1)].std(1).filled(0)
    found = np.where(early > 0, early, values.std(1).filled(0))
    return np.where(found > 0, found, 1.0)


def carry_forward(values: np.ndarray) -> np.ndarray:
    """Each gap takes the last value before it. NaN stays before the first."""
    places = np.where(np.isnan(values), 0, np.arange(values.shape[-1]))
    return np.take_along_axis(values, np.maximum.accumulate(places, -1), -1)


def recent_mean(values: np.ndarray, half_life: float) -> np.ndarray:
    """Of each row, up to each step, passing over NaN."""
    means = (
        pl.Series(row, nan_to_null=True).ewm_mean(half_life=half_life, ignore_nulls=True) for row in values
    )
    return np.nan_to_num(carry_forward(np.array([mean.to_numpy() for mean in means])))


def to_arrays(series: Series, layout: Layout) -> dict[str, np.ndarray]:
    """What `Windows` is built from. A channel is one target of one series."""
    count = len(series.targets)
    observed = np.log(series.channels) if layout.are_prices else series.channels
    sizes = np.abs(np.diff(observed, prepend=np.nan))
    covariates = np.repeat(carry_forward(series.values[:, count:]), count, 0)
    return {
        "observed": np.ascontiguousarray(observed),
        "volatility": np.mean([recent_mean(sizes, half_life) for half_life in HALF_LIVES], 0),
        "covariates": np.nan_to_num(covariates),
        "numbers": series.numbers(np.arange(len(series) + 1)),
        "layout": np.frombuffer(msgspec.json.encode(layout), np.uint8).copy(),
    }


class Windows:
    """Views of the series. An origin is the first step to be foreseen."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.layout = layout = msgspec.json.decode(arrays["layout"].tobytes(), type=Layout)
        self.observed, self.volatility = arrays["observed"], arrays["volatility"]
        self.numbers, is_known = arrays["numbers"], ~np.isnan(self.observed)
        self.starts, self.ends = is_known.argmax(1), is_known.shape[1] - is_known[:, ::-1].argmax(1)
        # Before its start a series is taken to have stood still; no origin lies there.
        firsts = np.nan_to_num(np.take_along_axis(self.observed, self.starts[:, None], 1))
        self.filled = np.where(np.isnan(filled := carry_forward(self.observed)), firsts, filled)
        self.past, self._covariates = (
            self._before(x, layout.lookback + 1) for x in (self.filled, arrays["covariates"])
        )
        ahead = np.pad(self.observed, ((0, 0), (0, layout.horizon)), constant_values=np.nan)
        self.future = sliding_window_view(ahead, layout.horizon, 1)
        self._known_before = np.pad(np.cumsum(is_known, 1), ((0, 0), (1, 0)))

    @staticmethod
    def _before(x: np.ndarray, length: int) -> np.ndarray:
        padded = np.concatenate([np.repeat(x[..., :1], length, -1), x], -1)
        return sliding_window_view(padded, length, -1)

    def within(self, start: int, stop: int, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The channel and origin of each window whose horizon lies in these steps and has a value."""
        origins, horizon = np.arange(max(start, 0), stop - self.layout.horizon + 1), self.layout.horizon
        has_past = origins >= self.starts[:, None] + self.layout.patch
        has_future = self._known_before[:, origins + horizon] > self._known_before[:, origins]
        places, channels = np.nonzero((has_past & has_future).T)
        if most is not None and len(places) > most:
            chosen = np.sort(np.random.default_rng(0).choice(len(places), most, replace=False))
            places, channels = places[chosen], channels[chosen]
        return channels, origins[places]

    def batch(self, channels: np.ndarray, origins: np.ndarray) -> Batch:
        history, patches, centre, scale = scaling.network_inputs(
            np,
            self.layout,
            self.past[channels, origins],
            self.volatility[channels, origins - 1][:, None],
            self._covariates[channels, :, origins][..., 1:],
            self.numbers[origins, None],
        )
        return Batch(history, patches, (self.future[channels, origins] - centre) / scale, centre, scale)

    def importance(self, batch: Batch, deviations: np.ndarray) -> np.ndarray:
        """What turns a window's errors into its channel's standard deviations. Returns need nothing."""
        return (
            np.ones_like(batch.scale)
            if self.layout.are_prices
            else (batch.scale / deviations[:, None]).clip(0.02, 5)
        )

    def in_units(self, batch: Batch, x: np.ndarray) -> np.ndarray:
        """(..., windows, horizon) as the user's values."""
        return scaling.in_units(np, self.layout, batch.centre, batch.scale, x)
