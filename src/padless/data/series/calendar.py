"""Which moments a series has values for: every step, or only the open hours of the week, or months."""

import msgspec
import numpy as np

from padless.core.errors import PadlessError
from padless.data.series.stamps import DAY, SECOND

WEEK = 7 * DAY
UNITS = {
    "week": WEEK,
    "day": DAY,
    "hour": 3600 * SECOND,
    "minute": 60 * SECOND,
    "second": SECOND,
    "microsecond": 1,
}


def distinct(numbers: np.ndarray) -> np.ndarray:
    """In order. Asked for counts, NumPy sorts, which is many times faster here than its hashing."""
    return np.unique(numbers, return_counts=True)[0]


class Calendar(msgspec.Struct, frozen=True):
    """Numbers those moments consecutively. Times are microseconds since 1970."""

    step: int  # in months if `in_months`
    phase: int = 0
    in_months: bool = False
    day_of_month: int = 1  # 31 is always the last
    open_slots: tuple[int, ...] = ()  # the steps of a week that exist, if not all do

    @classmethod
    def of(cls, times: np.ndarray, where: str) -> "Calendar":
        times = distinct(times)
        if len(times) < 3:
            raise PadlessError(f"{where} has only {len(times)} different stamps, too few to make a series")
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
        phases, counts = np.unique(times % step, return_counts=True)
        plain = cls(step, int(phases[counts.argmax()]))
        if step < WEEK and WEEK % step == 0 and step >= 60 * SECOND and times[-1] - times[0] >= 3 * WEEK:
            slots = np.unique(plain.number(times) % (WEEK // step))
            if len(slots) < WEEK // step and len(times) >= 2.5 * len(slots):
                return cls(step, plain.phase, open_slots=tuple(slots.tolist()))
        return plain

    def number(self, times: np.ndarray) -> np.ndarray:
        """Of the moment nearest to each time."""
        if self.in_months:
            return (times.astype("M8[us]").astype("M8[M]").astype(np.int64) - self.phase) // self.step
        steps = (times - self.phase + self.step // 2) // self.step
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
        return numbers * self.step + self.phase

    @property
    def seasons(self) -> list[float]:
        """How many steps make a day, a week and a year, where that is more than one."""
        if self.in_months:
            return [12 / self.step] * (self.step < 12)
        week = len(self.open_slots) or WEEK / self.step
        open_days = len(np.unique(self.time(np.arange(len(self.open_slots))) // DAY)) or 7
        return [steps for steps in (week / open_days, week, week * 365.25 / 7) if steps >= 2]

    def span(self, steps: int) -> str:
        name, size = (
            ("month", 1) if self.in_months else next(u for u in UNITS.items() if self.step % u[1] == 0)
        )
        count = steps * self.step // size
        return f"1 {name}" if count == 1 else f"{count:,} {name}s"

    def __str__(self) -> str:
        return self.span(1) + f", {len(self.open_slots)} to a week" * bool(self.open_slots)
