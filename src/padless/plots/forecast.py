"""A series' history, the fan of its forecast, and its backtest."""

from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import EngFormatter

from padless.data.files.lines import File
from padless.data.series.calendar import offset_in
from padless.data.series.series import Series
from padless.plots.picture import BLUE, GREY, INK, TEXT_AS_TEXT, Picture

BANDS = {"90%": 0.13, "80%": 0.18, "50%": 0.28}  # widest first, with how dark each is
MOST_POINTS = 400
STYLE: Any = TEXT_AS_TEXT | {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
}


def draw_forecast(
    series: Series,
    origin: int,
    quantiles: np.ndarray,
    tested: tuple[np.ndarray, np.ndarray] | None,
    errors: dict[str, float],
    verdict: str,
    file: File | None,
) -> Picture:
    """For the first channel. `tested` has the backtest's origins and its band at the horizon's last step."""
    values, horizon = series.values[0, 0], quantiles.shape[1]

    def dates(steps: np.ndarray) -> np.ndarray:
        times = series.times(steps)
        if series.calendar.in_counts:
            return times
        return (times + offset_in(series.shown_zone, times)).astype("M8[us]")

    with rc_context(STYLE):
        has_backtest = tested is not None and len(tested[0]) > 0
        figure = Picture((11, 7.5 if has_backtest else 4.2), dpi=130, layout="constrained")
        panels = figure.subplot_mosaic("AAA;BBC" if has_backtest else "A")
        figure.suptitle(
            f"{series.channel_names[0]}: the next {series.calendar.span(horizon)}",
            x=0.01,
            ha="left",
            size=14,
            weight="bold",
        )
        figure.supxlabel(verdict, size=11)

        axes, past, ahead = (
            panels["A"],
            np.arange(max(0, origin - max(5 * horizon, 45)), origin),
            np.arange(origin - 1, origin + horizon),
        )
        fan = np.hstack([np.full((len(quantiles), 1), values[origin - 1]), quantiles])
        axes.plot(dates(past), values[past], color=INK, linewidth=1.4, label="observed")
        axes.plot(dates(ahead), fan[len(fan) // 2], color=BLUE, linewidth=2, label="median")
        for n, (name, darkness) in enumerate(BANDS.items()):
            axes.fill_between(
                dates(ahead), fan[n], fan[-1 - n], color=BLUE, alpha=darkness, linewidth=0, label=name
            )
        axes.legend(ncols=5, loc="lower left", bbox_to_anchor=(0, 1))

        if tested and has_backtest:
            steps, (lower, median, upper) = (
                tested[0][-MOST_POINTS:] + horizon - 1,
                tested[1][:, -MOST_POINTS:],
            )
            axes = panels["B"]
            axes.set_title(
                f"Backtest: the last {len(steps):,} forecasts made {series.calendar.span(horizon)} ahead"
            )
            axes.fill_between(dates(steps), lower, upper, color=BLUE, alpha=0.2, linewidth=0)
            axes.plot(dates(steps), median, color=BLUE, linewidth=0.9)
            axes.plot(dates(steps), values[steps], color=INK, linewidth=0.9)
            bars = panels["C"].barh(
                list(errors), list(errors.values()), color=[BLUE] + [GREY] * (len(errors) - 1)
            )
            panels["C"].bar_label(bars, fmt="{:,.4g}".format, padding=3)
            panels["C"].set(title="Mean absolute error", xticks=[], xmargin=0.25, yinverted=True)
            panels["C"].spines["bottom"].set_visible(False)

        for axes in (panels[name] for name in "AB" if name in panels):
            if not series.calendar.in_counts:
                axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=4, maxticks=9))
                axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
            if np.nanmax(np.abs(values[past])) >= 10_000:
                axes.yaxis.set_major_formatter(EngFormatter(sep=""))
            axes.grid(axis="y", color=GREY, alpha=0.3)
            axes.margins(x=0.01)
        if file is not None:
            figure.save(file)
    return figure
