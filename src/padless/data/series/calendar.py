"""Which moments a series has values for: every step, or the open hours of the week, months, or counts."""

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from padless.data.series.stamps import DAY, SECOND, Stamps
from padless.errors import PadlessError

HOUR, WEEK = 3600 * SECOND, 7 * DAY
UNITS = {
    "week": WEEK,
    "day": DAY,
    "hour": HOUR,
    "minute": 60 * SECOND,
    "second": SECOND,
    "microsecond": 1,
}
# Where markets' hours move against UTC in summer. Of those that fit equally, the first is taken.
SUMMER_TIME_ZONES = [
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles", "Halifax")),
    *(f"Europe/{city}" for city in ("London", "Berlin", "Athens")),
    *("Asia/Jerusalem", "Africa/Cairo", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
    "America/Santiago",
]
WEEKEND = 2, 3  # 1970 began on a Thursday
RARE = 0.2  # an hour or a day that has rows less often than this, against a usual one, is closed


def distinct(numbers: np.ndarray) -> np.ndarray:
    """In order. Asked for counts, NumPy sorts, which is many times faster here than its hashing."""
    return np.unique(numbers, return_counts=True)[0]


def offset_in(zone: str | None, times: np.ndarray) -> np.ndarray:
    """How far that zone's clocks are ahead of UTC at these times."""
    if zone is None:
        return np.zeros_like(times)
    there = pl.Series(np.ravel(times)).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    return there.dt.replace_time_zone(None).dt.epoch("us").to_numpy().reshape(np.shape(times)) - times


class Calendar(msgspec.Struct, frozen=True):
    """Numbers those moments consecutively. Times are microseconds since 1970, or else counts."""

    step: int  # in months if `in_months`
    phase: int = 0
    in_months: bool = False
    day_of_month: int = 1  # 31 is always the last
    open_slots: tuple[int, ...] = ()  # the steps of a week that exist, if not all do
    zone: str | None = None  # on whose clock those steps lie, if it is not the stamps' own
    in_counts: bool = False  # the times are whole numbers, with no unit

    @classmethod
    def of(cls, times: np.ndarray, stamps: Stamps, where: str) -> "Calendar":
        times = distinct(times)
        if len(times) < 3:
            raise PadlessError(f"{where} has only {len(times)} different stamps, too few to make a series")
        if stamps.are_counts:
            step = int(np.gcd.reduce(np.diff(times)))
            return cls(step, int(times[0]) % step, in_counts=True)
        usual = int(np.quantile(np.diff(times), 0.4, method="lower"))
        if usual >= 28 * DAY:
            months = times.astype("M8[us]").astype("M8[M]")
            step, day = (
                round(usual / DAY / 30.44),
                (times[-1] - months[-1].astype("M8[us]").astype(int)) // DAY + 1,
            )
            if abs(usual / DAY - 30.44 * step) <= 3 and len(np.unique(months)) == len(months):
                return cls(step, int(months[-1].astype(int)) % step, True, int(day) if day < 28 else 31)
        # Stamps that wander a little round their step are taken to mean the nearest round one.
        unit = next(
            unit for unit in UNITS.values() if abs(usual - max(round(usual / unit), 1) * unit) <= 0.02 * usual
        )
        step = max(round(usual / unit), 1) * unit
        plain = cls._every(step, times)
        if not 60 * SECOND <= step < WEEK or WEEK % step:
            return plain
        if step < DAY and stamps.is_utc and (zone := plain._zone_of(times, stamps.offset)):
            local = cls._every(step, times, zone)
            if slots := local._slots_of(times):
                return replace(local, open_slots=slots)
        return replace(plain, open_slots=plain._slots_of(times))

    @classmethod
    def _every(cls, step: int, times: np.ndarray, zone: str | None = None) -> "Calendar":
        phases, counts = np.unique((times + offset_in(zone, times)) % step, return_counts=True)
        return cls(step, int(phases[counts.argmax()]), zone=zone)

    def _zone_of(self, times: np.ndarray, offset: int) -> str | None:
        """The one on whose clock the rows fall on fewer hours of the week than they do in UTC."""
        unit = min(self.step, HOUR)

        def hours(zone: str | None) -> int:
            return len(distinct((times + offset_in(zone, times) - self.phase + unit // 2) % WEEK // unit))

        if (in_utc := hours(None)) == WEEK // unit:
            return None
        best = min(
            SUMMER_TIME_ZONES, key=lambda zone: (hours(zone), offset_in(zone, times[-1:])[0] != offset)
        )
        return best if hours(best) < in_utc else None

    def _slots_of(self, times: np.ndarray) -> tuple[int, ...]:
        """The steps of a week that usually have a row. None if all do, or if the rows are too few to tell."""
        steps, week = distinct(self.number(times)), WEEK // self.step
        if times[-1] - times[0] >= 3 * WEEK:
            is_open = _are_usual(steps, week)
        elif DAY % self.step == 0 and not (hours := _are_usual(steps, DAY // self.step)).all():
            # A few days show a market's hours, and only whether it opens at weekends.
            is_weekday = ~np.isin(np.arange(7), WEEKEND)
            is_open = np.outer(is_weekday | ~is_weekday[steps // len(hours) % 7].all(), hours).ravel()
        else:
            return ()
        return () if is_open.all() else tuple(np.flatnonzero(is_open).tolist())

    def suits(self, own: "Calendar", times: np.ndarray) -> bool:
        """Whether rows that show their `own` calendar have the same step, and keep to these open hours."""
        if self.span(1) != own.span(1):
            return False
        return bool(np.mean(np.abs(self.time(self.number(times)) - times) < self.step / 10) >= 0.9)

    def is_open(self, times: np.ndarray) -> np.ndarray:
        if not self.open_slots:
            return np.ones(len(times), bool)
        return np.isin(self.always_open.number(times) % (WEEK // self.step), self.open_slots)

    @property
    def always_open(self) -> "Calendar":
        return replace(self, open_slots=())

    def number(self, times: np.ndarray) -> np.ndarray:
        """Of the moment nearest to each time; if that is a closed one, of the next that is open."""
        if self.in_months:
            return (times.astype("M8[us]").astype("M8[M]").astype(np.int64) - self.phase) // self.step
        steps = (times + offset_in(self.zone, times) - self.phase + self.step // 2) // self.step
        if not self.open_slots:
            return steps
        weeks, slots = np.divmod(steps, WEEK // self.step)
        return weeks * len(self.open_slots) + np.searchsorted(self.open_slots, slots)

    def place(self, times: np.ndarray) -> np.ndarray:
        """Like `number`, but a stamp late in an empty step stays there if the next has its own."""
        numbers = self.number(times)
        exact = self.time(numbers)
        stays = (times < exact) & np.isin(numbers, numbers[times == exact]) & ~np.isin(numbers - 1, numbers)
        return numbers - stays

    def time(self, numbers: np.ndarray) -> np.ndarray:
        if self.in_months:
            months = (numbers * self.step + self.phase).astype("M8[M]")
            days = np.minimum(
                months.astype("M8[D]") + self.day_of_month - 1, (months + 1).astype("M8[D]") - 1
            )
            return days.astype("M8[us]").astype(np.int64)
        if self.open_slots:
            weeks, ranks = np.divmod(numbers, len(self.open_slots))
            numbers = weeks * (WEEK // self.step) + np.array(self.open_slots)[ranks]
        local = numbers * self.step + self.phase
        return local - offset_in(self.zone, local - offset_in(self.zone, local))

    @property
    def seasons(self) -> list[float]:
        """How many steps make a day, a week and a year, where that is more than one."""
        if self.in_counts:
            return []
        if self.in_months:
            return [12 / self.step] if self.step < 12 else []
        week = len(self.open_slots) or WEEK / self.step
        open_days = len({(slot * self.step + self.phase) // DAY for slot in self.open_slots}) or 7
        return [steps for steps in (week / open_days, week, week * 365.25 / 7) if steps >= 2]

    def span(self, steps: int) -> str:
        if self.in_counts or self.in_months:
            name, size = "step" if self.in_counts else "month", 1
        else:
            name, size = next((name, size) for name, size in UNITS.items() if self.step % size == 0)
        count = steps * self.step // size
        return f"1 {name}" if count == 1 else f"{count:,} {name}s"

    def __str__(self) -> str:
        return f"{self.span(1)}, {len(self.open_slots)} to a week" if self.open_slots else self.span(1)


def _are_usual(steps: np.ndarray, period: int) -> np.ndarray:
    """For each step of a period, whether it has rows about as often as others do, or has had them lately."""
    counts = np.bincount(steps % period, minlength=period)
    if len(steps) < 2.5 * np.count_nonzero(counts):
        return np.ones(period, bool)
    lately = np.bincount(steps[steps > steps[-1] - 4 * period] % period, minlength=period)
    return (counts >= RARE * np.median(counts[steps % period])) | (lately >= 3)
