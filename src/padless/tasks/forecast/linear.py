"""Linear forecasts from a window's history: the baseline, and the model's linear path."""

from dataclasses import dataclass

import numpy as np

from padless.tasks.forecast.windows import Batch, Windows

PENALTIES = np.inf, 100, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 0.001  # for each window; the first of equals wins
MOST_FITTED = 60_000  # windows, by least squares
MOST_VALUES = 32 * 10**6  # in those windows


@dataclass
class Fit:
    weight: np.ndarray  # (inputs, horizon)
    bias: np.ndarray

    def __call__(self, batch: Batch) -> np.ndarray:
        return batch.history[:, : len(self.weight)] @ self.weight + self.bias


@dataclass
class Sample:
    """Up to `most` of the windows in some steps, ready to be fitted or judged on."""

    origins: np.ndarray
    batch: Batch
    importance: np.ndarray

    @classmethod
    def of(cls, windows: Windows, deviations: np.ndarray, start: int, stop: int, most: int) -> "Sample":
        channels, origins = windows.within(start, stop, most)
        batch = windows.batch(channels, origins)
        return cls(origins, batch, windows.importance(batch, deviations[channels]))


def _whole(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Inputs with a constant, and targets, times each window's importance. Gaps are left out."""
    x, future = np.pad(sample.batch.history, ((0, 0), (0, 1)), constant_values=1), sample.batch.future
    share = np.isnan(future).mean(1)
    kept = share <= np.quantile(share, 0.5)
    # Where every window has a gap, such as a holiday, the rest of its horizon stands in.
    future = np.where(np.isnan(future), np.nanmean(future, 1, keepdims=True), future)
    return (x * sample.importance)[kept], (future * sample.importance)[kept]


def least_squares(sample: Sample, lags: int) -> Fit:
    """On the lags alone."""
    x, y = _whole(sample)
    x = x[:, [*range(lags), -1]]
    solved = np.linalg.lstsq(x.T @ x, x.T @ y, rcond=1e-7)[0]
    return Fit(solved[:-1], solved[-1])


def ridge(sample: Sample, valid: Sample, priors: list[np.ndarray]) -> Fit:
    """Shrunk towards whichever of the `priors`, and by however much, does best on validation."""
    x, y = _whole(sample)
    strengths, axes = np.linalg.eigh(x.T @ x / len(x))
    fits = []
    for prior in priors:
        start = np.append(prior, 0)[:, None]
        along = axes.T @ (x.T @ (y - x @ start)) / len(x)
        for penalty in PENALTIES:
            solved = start + axes @ (along / (strengths[:, None] + penalty))
            fits.append(Fit(solved[:-1].astype(np.float32), solved[-1].astype(np.float32)))
    return min(
        fits, key=lambda fit: np.nanmean(np.abs(fit(valid.batch) - valid.batch.future) * valid.importance)
    )
