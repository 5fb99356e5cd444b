"""Rows put in their places on a grid of series and steps. Two rows never share a place on a guess."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from padless.data.series.calendar import Calendar, distinct
from padless.data.series.frames import LINE
from padless.data.series.keys import STAMP, telling_apart
from padless.errors import PadlessError, notify

MOST_CELLS = 2 * 10**8
ROUNDING = 1e-3  # by which two exports of one row may differ
SHORTEST_OVERLAP = 10  # different values that two exports must agree on


def steps_of(times: np.ndarray, calendar: Calendar) -> tuple[np.ndarray, int, np.ndarray]:
    """Each row's step, the calendar's number of step 0, and the times of steps that the calendar lacks."""
    is_open, every = calendar.is_open(times), calendar.always_open
    numbers = calendar.number(times)
    numbers[is_open] = calendar.place(times[is_open])
    moments = calendar.time(numbers)
    moments[~is_open] = every.time(every.number(times[~is_open]))
    first, extra_times = int(numbers.min()), distinct(moments[~is_open])
    return numbers - first + np.searchsorted(extra_times, moments), first, extra_times


@dataclass
class Rows:
    """Those that have a value, oldest first."""

    name: str
    frame: pl.DataFrame
    keys: list[str]
    spare: list[str]  # the columns that were given no role
    values: np.ndarray  # (columns, rows)
    owners: np.ndarray
    steps: np.ndarray

    def on_grid(self, repeats: str | None) -> tuple[np.ndarray, int]:
        """(series, columns, steps), and how many rows repeated a stamp."""
        shape = int(self.owners.max()) + 1, len(self.values), int(self.steps.max()) + 1
        if shape[2] > 10 * len(distinct(self.steps)):
            raise PadlessError(
                f"{self.name}: over nine steps in ten are missing. "
                "Look for a mistyped date, or resample it to a regular step."
            )
        if (size := shape[0] * shape[1] * shape[2]) > MOST_CELLS:
            raise PadlessError(f"{self.name} makes {size:,} values, and the limit is {MOST_CELLS:,}")
        places = self.owners * shape[2] + self.steps
        _, from_end, groups = np.unique(places[::-1], return_index=True, return_inverse=True)
        latest, groups = len(places) - 1 - from_end, groups[::-1]
        values = self.values[:, latest]
        if repeats in ("sum", "mean"):
            sums = np.array([np.bincount(groups, np.nan_to_num(column)) for column in self.values])
            counts = np.array([np.bincount(groups, ~np.isnan(column)) for column in self.values])
            values = np.where(counts > 0, sums / counts.clip(1) if repeats == "mean" else sums, np.nan)
        elif repeats is None and len(latest) < len(places):
            self._check_are_copies(latest[groups])
        grid = np.full(shape, np.nan)
        grid[self.owners[latest], :, self.steps[latest]] = values.T
        self._note_disorder()
        return grid, len(places) - len(latest)

    def _check_are_copies(self, kept: np.ndarray) -> None:
        """`kept` gives, for each row, the one that takes its place."""
        dropped = np.flatnonzero(kept != np.arange(len(kept)))
        cells = self.frame.select(self.frame[column] for column in [STAMP, *self.spare])
        hashes = cells.hash_rows().to_numpy()
        is_copy = (hashes[dropped] == hashes[kept[dropped]]) & self._agree(dropped, kept[dropped], 0)
        is_copy &= np.nanmin(self.values) < np.nanmax(
            self.values
        )  # or else each row may be an event to count
        if is_copy.all():
            return
        more = telling_apart(self.frame, self.keys, self.spare)
        if not more and self._is_overlap(dropped, kept[dropped]):
            return
        row, options = dropped[~is_copy][0], " ".join(f"--series {key}" for key in self.keys + more)
        lines = sorted(self.frame[LINE].gather([row, kept[row]]))
        series = f"give {options}" if more else "name the columns that tell them apart with --series"
        raise PadlessError(
            f"{self.name}: {np.sum(~is_copy):,} row(s) fall on the same step as another row, "
            f"such as lines {lines[0]} and {lines[1]}. If they belong to different series, {series}. "
            "If not, say how to join them with --repeats sum, mean or last."
        )

    def _agree(self, rows: np.ndarray, others: np.ndarray, tolerance: float) -> np.ndarray:
        ones = self.values[:, rows]
        return (np.isclose(ones, self.values[:, others], tolerance, 0) | np.isnan(ones)).all(0)

    def _is_overlap(self, dropped: np.ndarray, kept: np.ndarray) -> bool:
        """Two exports of one series agree, but for rare corrections and a last step that was not yet over."""
        agree, steps = self._agree(dropped, kept, ROUNDING), self.steps[dropped]
        shared = len(np.unique(self.values[0, dropped[agree]]))
        return shared >= SHORTEST_OVERLAP and np.sum(~agree & (steps < steps.max())) <= shared / 100

    def _note_disorder(self) -> None:
        """A spreadsheet swaps day and month wherever both are 12 or less, which only the order gives away."""
        order = np.argsort(self.owners, kind="stable")
        goes_back = (np.diff(self.steps[order]) < 0) & (np.diff(self.owners[order]) == 0)
        if goes_back.any():
            line = self.frame[LINE][int(order[1:][goes_back][0])]
            notify(
                f"{self.name}: {goes_back.sum():,} row(s) are out of order, such as line {line}, and were "
                "sorted. Check that their dates are right."
            )
