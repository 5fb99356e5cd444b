"""A forecast with its backtest, and the forms that it is shown in."""

from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from padless.data.files.lines import File
from padless.data.series.series import Series
from padless.data.tables.spreadsheet import write_rows
from padless.tasks.forecast.backtest import LEVELS, LOWER, MEDIAN, TITLES, UPPER, Backtest

if TYPE_CHECKING:
    from padless.plots.picture import Picture

GAPS_SHOWN = 3
REPEATS = {
    None: "they agree, so the last is kept",
    "last": "the last is kept",
    "sum": "summed",
    "mean": "averaged",
}
UNTESTED = (
    "There is no backtest: no whole horizon of these rows is known to come after "
    "those that the model learned from."
)


@dataclass
class Forecast:
    series: Series
    origins: np.ndarray  # for each channel, the step after its last value
    last_values: np.ndarray
    quantiles: np.ndarray  # (levels, channels, horizon)
    tested: Backtest | None
    levels = LEVELS

    @property
    def rows(self) -> list[dict[str, Any]]:
        """Each future step's `time`, `median`, and 80% band from `lower` to `upper`."""
        series, rows = self.series, []
        channels = [(one, target) for one in series.series for target in series.targets]
        for channel, (one, target) in enumerate(channels):
            names = {"series": one} if one else {}
            names |= {"target": target} if len(series.targets) > 1 else {}
            times = series.stamps(self.origins[channel] + np.arange(self.quantiles.shape[-1]))
            band = self.quantiles[[MEDIAN, LOWER, UPPER], channel].T.tolist()
            for time, found in zip(times, band, strict=True):
                values = {
                    name: float(f"{x:.10g}")
                    for name, x in zip(("median", "lower", "upper"), found, strict=True)
                }
                rows.append({"time": time} | names | values)
        return rows

    @property
    def backtest(self) -> dict[str, Any] | None:
        return None if self.tested is None else self.tested.summary

    @property
    def verdict(self) -> str:
        return UNTESTED if self.tested is None else self.tested.summary["verdict"]

    def to_dict(self) -> dict[str, Any]:
        series, last = self.series, self.last_values.tolist()
        return {
            "rows": series.rows,
            "first": series.stamp(0),
            "last": series.stamp(len(series) - 1),
            "last_value": last[0] if len(last) == 1 else dict(zip(series.channel_names, last, strict=True)),
            "time_column": series.reading.time,
            "step": str(series.calendar),
            "targets": series.targets,
            "repeats": series.repeats,
            "left_out": series.left_out,
            "gaps": series.gaps(),
            "forecast": self.rows,
            "backtest": self.backtest,
        }

    def write_csv(self, out: IO[str]) -> None:
        rows = self.rows
        write_rows(out, [rows[0], *(row.values() for row in rows)])

    def report(self) -> str:
        """The backtest as a table, and the verdict."""
        if (found := self.backtest) is None:
            return self.verdict
        units = ", in standard deviations of the training period" if len(self.last_values) > 1 else ""
        lines = [f"Backtest on {found['windows']:,} windows from {found['from']} on{units}:"]
        lines.append(f"  {'':<22}{'MAE':>12}{'MSE':>12}{'pinball':>12}{'in 80% band':>13}")
        for name in found["mae"]:
            cover = f"{found['coverages'][name]:.1%}" if name in found["coverages"] else "-"
            errors = "".join(f"{found[score][name]:>12.5g}" for score in ("mae", "mse", "pinball"))
            lines.append(f"  {TITLES[name]:<22}{errors}{cover:>13}")
        return "\n".join([*lines, self.verdict])

    def plot(self, file: File | None = None) -> "Picture":
        """A matplotlib figure of the first target's history, forecast and backtest, saved to `file`."""
        from padless.plots.forecast import draw_forecast  # matplotlib is slow to import

        errors = {TITLES[name]: mae for name, mae in (self.backtest or {}).get("mae", {}).items()}
        tested = (self.tested.origins, self.tested.band) if self.tested else None
        return draw_forecast(
            self.series, int(self.origins[0]), self.quantiles[:, 0], tested, errors, self.verdict, file
        )


def understood(series: Series) -> str:
    """What was made of the user's file."""
    reading, target = series.reading, ", ".join(series.targets)
    lines = [
        f"{series.name}: {series.rows:,} rows from {series.stamp(0)} to {series.stamp(len(series) - 1)}",
        f"time: {reading.time}, in steps of {series.calendar}",
        f"target: {target} (a price, modelled as returns)" if series.are_prices else f"target: {target}",
    ]
    if series.covariates:
        lines.append(f"covariates: {', '.join(series.covariates)}")
    if reading.keys:
        lines.append(f"series: {len(series.series):,}, told apart by {' and '.join(reading.keys)}")
    if len(series.extra_times):
        lines.append(f"steps at hours that are usually closed: {len(series.extra_times):,}, which are kept")
    if series.repeats:
        lines.append(f"rows that repeat a stamp: {series.repeats:,} ({REPEATS[reading.repeats]})")
    return "\n  ".join([*lines, _gaps(series)])


def _gaps(series: Series) -> str:
    if not (gaps := series.gaps()):
        return "gaps: 0"
    largest = sorted(gaps, key=lambda gap: -int(gap["steps"]))[:GAPS_SHOWN]
    places = [f"{gap['steps']:,} from {gap['from']}" for gap in largest]
    if len(gaps) > GAPS_SHOWN:
        places.append("...")
    return f"gaps: {len(gaps):,}, filled from the past and never scored (steps: {'; '.join(places)})"
