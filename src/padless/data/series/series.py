"""Values on a regular grid of time, with an account of how they were read."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, timezone

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from padless.data.series.calendar import Calendar, offset_in
from padless.data.series.stamps import DAY, SECOND
from padless.data.tables.rows import plain_name

PRICE_NAME = re.compile("close|price|^(open|high|low|last)")


class Reading(msgspec.Struct, kw_only=True, frozen=True):
    """How a table was read. A model keeps it, to read the next one likewise."""

    time: str = ""
    keys: list[str] = []  # the columns that tell its series apart
    date_order: str | None = None
    decimal: str | None = None
    repeats: str | None = None


@dataclass(kw_only=True)
class Series:
    name: str = ""
    series: list[str]  # [""] if there is one
    targets: list[str]
    covariates: list[str]
    values: np.ndarray  # (series, targets then covariates, steps), NaN where nothing is known
    calendar: Calendar
    first_number: int  # of step 0, in the calendar
    # Steps that the calendar lacks, such as a market's rare session on a Saturday.
    extra_times: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    is_utc: bool = False
    shown_zone: str | None = None  # whose offsets the stamps were written with
    reading: Reading = field(default_factory=Reading)
    time_columns: list[str] = field(default_factory=list)  # all that the table has
    rows: int = 0
    repeats: int = 0
    left_out: list[str] = field(default_factory=list)  # the series that were too short

    def __len__(self) -> int:
        return self.values.shape[-1]

    @property
    def target_values(self) -> np.ndarray:
        return self.values[:, : len(self.targets)]

    @property
    def channels(self) -> np.ndarray:
        """A row of values for each target of each series."""
        return self.target_values.reshape(-1, len(self))

    @property
    def channel_names(self) -> list[str]:
        return [f"{one} {target}".strip() for one in self.series for target in self.targets]

    @property
    def are_prices(self) -> bool:
        named = all(PRICE_NAME.search(plain_name(target)) for target in self.targets)
        return named and not (self.target_values <= 0).any()

    @property
    def _extra_steps(self) -> np.ndarray:
        return self.calendar.number(self.extra_times) - self.first_number + np.arange(len(self.extra_times))

    def numbers(self, steps: ArrayLike) -> np.ndarray:
        """In the calendar. An extra step shares the number of the step after it."""
        steps = np.asarray(steps, np.int64)
        return self.first_number + steps - np.searchsorted(self._extra_steps, steps)

    def times(self, steps: ArrayLike) -> np.ndarray:
        steps, extra = np.asarray(steps, np.int64), self._extra_steps
        times = self.calendar.time(self.numbers(steps))
        if not len(extra):
            return times
        nearest = np.searchsorted(extra, steps).clip(max=len(extra) - 1)
        return np.where(extra[nearest] == steps, self.extra_times[nearest], times)

    def stamp(self, step: int) -> str | int:
        return self.stamps([step])[0]

    def stamps(self, steps: ArrayLike) -> list[str | int]:
        """In ISO form, or as whole numbers where the times are counts."""
        calendar, times = self.calendar, self.times(steps)
        if calendar.in_counts:
            return times.tolist()
        if calendar.in_months or calendar.step % DAY == calendar.phase % DAY == 0:
            return np.datetime_as_string(times.astype("M8[us]"), "D").tolist()
        if self.shown_zone:
            offsets = offset_in(self.shown_zone, times).tolist()
            return [_with_offset(time, offset) for time, offset in zip(times.tolist(), offsets, strict=True)]
        found = np.datetime_as_string(
            times.astype("M8[us]"), "us" if calendar.step % SECOND else "s"
        ).tolist()
        return [f"{stamp}Z" for stamp in found] if self.is_utc else found

    def gaps(self) -> list[dict[str, str | int]]:
        """Runs of the calendar's steps, inside a series, at which it has no target's value."""
        found, regular = [], np.delete(np.arange(len(self)), self._extra_steps)
        for name, values in zip(self.series, self.target_values, strict=True):
            known = np.flatnonzero(~np.isnan(values[:, regular]).all(0))
            places = np.flatnonzero(np.diff(known) > 1)
            starts, lengths = self.stamps(regular[known[places] + 1]), np.diff(known)[places] - 1
            for start, length in zip(starts, lengths.tolist(), strict=True):
                found.append({"from": start, "steps": length} | ({"series": name} if name else {}))
        return found

    def keeping(self, kept: np.ndarray) -> "Series":
        """Only the series for which `kept` is true, over the steps that those span."""
        is_known = ~np.isnan(self.target_values[kept]).all(1)
        first, last = np.flatnonzero(is_known.any(0))[[0, -1]]
        extra, names = self._extra_steps, np.array(self.series)
        return replace(
            self,
            series=names[kept].tolist(),
            left_out=self.left_out + names[~kept].tolist(),
            values=self.values[kept, :, first : last + 1],
            first_number=int(self.numbers(first)),
            extra_times=self.extra_times[(first <= extra) & (extra <= last)],
            rows=int(is_known.sum()),
        )


def _with_offset(time: int, offset: int) -> str:
    instant = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time)
    return instant.astimezone(timezone(timedelta(microseconds=offset))).isoformat()
