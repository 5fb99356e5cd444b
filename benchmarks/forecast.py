"""Forecasting: ETTh1 beside neuralforecast's PatchTST, prices beside GARCH, and two made-up series.

Run as a module, this file is the PatchTST peer.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import measure

SPLIT, HORIZON = (8640, 2880, 2880), 96
PATCHTST_STEPS = 500


def padless_forecast(*arguments: object) -> tuple[dict, float, float]:
    """Its backtest, the seconds of the whole command, and its peak megabytes."""
    began = time.perf_counter()
    output, peak = measure.finish(measure.start("-m", "padless", "forecast", *arguments, "--json"))
    return json.loads(output)["backtest"], time.perf_counter() - began, peak


def ett(data: Path) -> dict:
    file = data / "ett" / "ETTh1.csv"
    found, seconds, peak = padless_forecast(
        file, "--target", "all", "--horizon", HORIZON, "--split", ",".join(map(str, SPLIT))
    )
    output, their_peak = measure.finish(measure.start("-m", "benchmarks.forecast", file))
    theirs = json.loads(output.splitlines()[-1])
    return {
        "case": "ETTh1, 7 columns, 96 ahead: whole command; the peer's training alone (quality: MSE)",
        "unit": "s",
        "ours": seconds,
        "peer": f"PatchTST, {PATCHTST_STEPS} steps",
        "theirs": theirs["seconds"],
        "ratio": theirs["seconds"] / seconds,
        "quality": {"ours": f"{found['mse']['model']:.3f}", "theirs": f"{theirs['mse']:.3f}"},
        "peak_mb": {"ours": peak, "theirs": their_peak},
    }


def garch_pinball(file: Path, horizon: int) -> float:
    """GARCH(1,1) with normal errors and no drift, fitted on all that comes before the backtest."""
    from arch import arch_model
    from scipy.stats import norm

    from padless.data.series.read import read_series
    from padless.tasks.forecast.backtest import LEVELS
    from padless.tasks.forecast.periods import SHARES
    from padless.tasks.forecast.windows import carry_forward

    prices = read_series(file).values[0, 0]
    filled, start = carry_forward(prices), round(sum(SHARES) * len(prices))
    returns = np.diff(np.log(filled), prepend=np.log(filled[0]))
    scale = 1 / returns[:start].std()
    fitted = arch_model(scale * returns, mean="Zero").fit(last_obs=start, disp="off")
    origins = np.arange(start, len(prices) - horizon + 1)
    variances = (
        fitted.forecast(horizon=horizon, start=start - 1).variance.to_numpy()[: len(origins)].cumsum(1)
    )
    levels = LEVELS[:, None, None]
    errors = prices[origins[:, None] + np.arange(horizon)] - filled[origins - 1, None] * np.exp(
        norm.ppf(levels) * variances**0.5 / scale
    )
    return float(np.nanmean(errors * (levels - (errors < 0))))


def prices(file: Path, horizon: int) -> dict:
    found, seconds, peak = padless_forecast(file, "--horizon", horizon)
    ours, theirs = found["pinball"]["model"], garch_pinball(file, horizon)
    against_last = found["mae"]["model"] / found["mae"]["last_value"]
    return {
        "case": f"{file.stem.split('_')[0]}, {horizon} ahead",
        "unit": "pinball",
        "ours": ours,
        "peer": "GARCH(1,1)",
        "theirs": theirs,
        "ratio": theirs / ours,
        "quality": f"covers {found['coverage']:.1%}; MAE {against_last:.3f} × last value's; {seconds:.0f} s",
        "peak_mb": peak,
    }


def made_up(
    folder: Path, values: np.ndarray, *arguments: object, step: str = "h"
) -> tuple[dict, float, float]:
    times = np.datetime64("2020-01-01T00:00") + np.arange(len(values)) * np.timedelta64(1, step)
    with (folder / "series.csv").open("w") as file:
        file.writelines(map("{},{:.5f}\n".format, times, values))
    return padless_forecast(folder / "series.csv", *arguments)


def made_up_rows(folder: Path) -> list[dict]:
    noise = np.random.default_rng(0).standard_normal(10**6)
    # A level that turns back sharply at either edge of a band, which no linear rule can follow.
    bouncing = np.abs(np.cumsum(0.07 + 0.02 * noise[:20_000]) % 4 - 2) ** 3 + 0.05 * noise[-20_000:]
    found, seconds, _ = made_up(folder, bouncing, "--horizon", 12)
    mae = found["mae"]
    rows = [
        {
            "case": "a sharp cycle of wandering length",
            "unit": "MAE",
            "ours": mae["model"],
            "peer": "its linear path alone",
            "theirs": mae["without_encoder"],
        }
    ]
    rows[0]["ratio"] = mae["without_encoder"] / mae["model"]
    long = np.sin(np.arange(10**6) * 2 * np.pi / 1440) + noise
    _, seconds, peak = made_up(folder, long, "--horizon", 24, "--minutes", 0.5, step="m")
    return [*rows, {"case": "a million rows, --minutes 0.5", "unit": "s", "ours": seconds, "peak_mb": peak}]


def run(data: Path) -> dict:
    rows = [ett(data)]
    with tempfile.TemporaryDirectory() as folder:
        rows += made_up_rows(Path(folder))
    rows += [prices(file, horizon) for file in sorted((data / "crypto").glob("*.csv")) for horizon in (1, 7)]
    return {"ratio": rows[0]["ratio"], "rows": rows}


def patchtst(file: Path) -> dict:
    """At the size that its paper uses for this data, scored on the same windows and scale."""
    import pandas
    from neuralforecast import NeuralForecast
    from neuralforecast.models import PatchTST

    table = pandas.read_csv(file, parse_dates=["date"], index_col="date")[: sum(SPLIT)]
    table = (table - table[: SPLIT[0]].mean()) / table[: SPLIT[0]].std(ddof=0)
    long = table.rename_axis("ds").reset_index().melt("ds", var_name="unique_id", value_name="y")
    size = {"hidden_size": 16, "n_heads": 4, "linear_hidden_size": 128, "encoder_layers": 3}
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    model = PatchTST(
        HORIZON, 336, **size, **quiet, learning_rate=1e-3, max_steps=PATCHTST_STEPS, windows_batch_size=256
    )
    seconds, fit = [], type(model).fit

    def timed_fit(*arguments: object, **options: object) -> object:
        began = time.perf_counter()
        fitted = fit(*arguments, **options)
        seconds.append(time.perf_counter() - began)
        return fitted

    type(model).fit = timed_fit
    found = NeuralForecast([model], "h").cross_validation(
        long, n_windows=None, val_size=SPLIT[1], test_size=SPLIT[2]
    )
    return {"seconds": seconds[0], "mse": float(((found["y"] - found["PatchTST"]) ** 2).mean())}


if __name__ == "__main__":
    print(json.dumps(patchtst(Path(sys.argv[1]))))
