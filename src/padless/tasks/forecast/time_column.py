"""Which column holds the times of a model saved by version 0.1, which did not record that."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from padless.data.files.lines import is_file, is_pipe
from padless.data.series.read import Precedent, read_series
from padless.data.series.series import Series
from padless.errors import PadlessError, collect_notices, notify
from padless.tasks.forecast.settings import ForecastSettings


def read_by_its_own_time(
    source: object,
    precedent: Precedent,
    options: Mapping[str, Any],
    settings: ForecastSettings,
    card: Mapping[str, Any],
) -> Series:
    """By another column's times, the backtest could take rows that the model has seen for new ones."""
    notices: dict[str, list[str]] = {}

    def read(time: str | None) -> Series:
        with collect_notices() as noticed:
            series = read_series(source, precedent=precedent, **{**options, "time": time})
        notices[series.reading.time] = noticed
        return series

    def is_its_own(series: Series) -> bool:
        """The model's own table, however it has grown, ends the training period at the recorded time."""
        trained = card.get("given", {}).get("split")
        return bool(trained) and series.times([trained[0] - 1])[0] == settings.trained_until

    chosen = read(None)
    columns = list(dict.fromkeys(chosen.time_columns))
    if len(columns) > 1 and not is_its_own(chosen):
        if any(map(_is_read_once, source if isinstance(source, list | tuple) else [source])):
            raise _question(chosen.name, columns)
        readings = [chosen]
        for column in columns[1:]:
            with suppress(PadlessError):
                readings.append(read(column))
        readings = [one for one in readings if str(one.calendar) == str(settings.calendar)] or [chosen]
        own = list(filter(is_its_own, readings))
        # A candle's opening and closing times are a step apart at most, and no reason to ask.
        if not own and np.ptp([one.numbers([0, len(one)]) for one in readings], axis=0).max() > 1:
            raise _question(chosen.name, [one.reading.time for one in readings])
        chosen = (own or readings)[0]
    for notice in notices[chosen.reading.time]:
        notify(notice)
    return chosen


def _is_read_once(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return is_pipe(source)
    return is_file(source) or isinstance(source, Iterator)


def _question(name: str, columns: list[str]) -> PadlessError:
    return PadlessError(
        f"this model does not record which column of {name} held its times. "
        f"Name it with --time: {' or '.join(columns)}."
    )
