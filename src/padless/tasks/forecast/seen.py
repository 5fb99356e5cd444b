"""Which rows of a table a saved model has seen, even where they come back under other times.

Counted steps may start anywhere, and clocks may be shifted. So a model keeps checksums of some runs of the
values that it learned from, and looks for those runs in what it is tested on.
"""

import numpy as np

from padless.data.series.series import Series
from padless.tasks.forecast.settings import Fingerprint, ForecastSettings

RUN = 12  # values in a checksum
MOST_CHANNELS, RUNS_IN_A_CHANNEL = 8, 8
FEWEST_KINDS = 5  # of values in a run, so that it does not come again by chance


def fingerprints(known: Series) -> list[Fingerprint]:
    """Of runs that occur only once in their channel, spread from its first values to its last."""
    found = []
    for values in known.channels[:: len(known.channels) // MOST_CHANNELS + 1]:
        checksums, ends = _runs(values)
        _, places, counts = np.unique(checksums, return_index=True, return_counts=True)
        if not len(places := np.sort(places[counts == 1])):
            continue
        for place in np.unique(places[np.linspace(0, len(places) - 1, RUNS_IN_A_CHANNEL).astype(int)]):
            past = values[: ends[place]]
            if len(np.unique(past[~np.isnan(past)][-RUN:])) >= FEWEST_KINDS:
                found.append(Fingerprint(f"{checksums[place]:x}", len(known) - int(ends[place])))
    return found


def steps_seen(series: Series, settings: ForecastSettings) -> int:
    """How many of the first steps a backtest must pass over."""
    time = settings.reading and settings.reading.time
    if time != series.reading.time and time in series.time_columns:
        return len(series)  # by another column's times, no row can be told to be new
    by_time = int(np.searchsorted(series.times(np.arange(len(series))), settings.seen_until, "right"))
    wanted = np.array([int(one.checksum, 16) for one in settings.fingerprints], np.uint64)
    implied: list[set[int]] = [set() for _ in wanted]
    for values in series.channels:
        checksums, ends = _runs(values)
        for place in np.flatnonzero(np.isin(checksums, wanted)):
            for which in np.flatnonzero(wanted == checksums[place]):
                implied[which].add(int(ends[place]) + settings.fingerprints[which].steps_after)
    moved = [max(steps) for steps in implied if steps and by_time not in steps]
    return min(max([by_time, *moved]), len(series))


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The checksum of every run of known values, and the step after each run."""
    steps = np.flatnonzero(~np.isnan(values))
    bits, count = values[steps].astype(np.float32).view(np.uint32), max(len(steps) - RUN + 1, 0)
    checksums = np.zeros(count, np.uint64)
    for start in range(RUN):
        checksums = (checksums ^ bits[start : start + count]) * np.uint64(0x100000001B3)  # as FNV-1a does
    return checksums, steps[RUN - 1 :] + 1
