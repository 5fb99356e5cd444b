"""From a table to its forecast in one call, which is all that `padless forecast` does."""

import sys
from collections.abc import Sequence
from typing import Any

from padless.checkpoint import Folder
from padless.data.series.read import read_series
from padless.errors import PadlessError
from padless.tasks.forecast.model import Forecaster
from padless.tasks.forecast.periods import long_enough_to_train
from padless.tasks.forecast.result import Forecast, understood
from padless.tasks.loading import load


def forecast(
    source: object,
    horizon: int | None = None,
    *,
    model: Folder | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    split: Sequence[int] | None = None,
    device: str | None = None,
    threads: int | None = None,
    progress: bool = True,
    began: float | None = None,
    **reading: Any,
) -> Forecast:
    """With the saved `model`, or else with one that is trained now. `reading` is as for `read_series`."""
    if model is None:
        if horizon is None:
            raise PadlessError("say how many steps to forecast with --horizon")
        series = long_enough_to_train(read_series(source, **reading), horizon, split)
        forecaster = Forecaster.train(
            series,
            horizon,
            split=split,
            minutes=minutes,
            seed=seed,
            began=began,
            device=device,
            threads=threads,
            progress=progress,
        )
        return forecaster.forecast(series)

    saved = load(model, device=device, threads=threads)
    if not isinstance(saved, Forecaster):
        raise PadlessError(f"{model} cannot forecast. It is a model for `padless {saved.verb}`.")
    if horizon not in (None, saved.horizon) or (minutes, seed, split) != (None, None, None):
        raise PadlessError(
            f"{model} is trained, for a horizon of {saved.horizon}. Leave out the options for training."
        )
    series = saved.read(source, **reading)
    if progress:
        print(understood(series), file=sys.stderr)
    return saved.forecast(series)
