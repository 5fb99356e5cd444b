"""The commands for series."""

import json
import sys
import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import padless
from padless.cli import train
from padless.cli.run import load_for
from padless.cli.series_options import series_options
from padless.cli.shared import AsJson, Device, Encoding, Threads, with_options
from padless.core.errors import PadlessError
from padless.plots.destination import picture_path

Files = Annotated[
    list[Path], Argument(metavar="FILE...", help="A table, or several that continue each other.")
]
Split = Annotated[
    str | None,
    Option(metavar="A,B,C", help="Steps to train, validate and backtest on. [default: 65, 15 and 20%]"),
]


def _steps(split: str | None) -> list[int] | None:
    if split is not None and not all(part.strip().isdecimal() for part in split.split(",")):
        raise PadlessError(f"--split takes three whole numbers, such as 8640,2880,2880, not {split!r}")
    return None if split is None else [int(part) for part in split.split(",")]


@train.app.command("forecast")
@with_options(series_options, train.training_options)
def train_forecast(
    files: Files,
    horizon: Annotated[int, Option(help="How many steps ahead.")],
    split: Split = None,
    **options: Any,
) -> None:
    """Learn to forecast a series, for `padless forecast --model`."""
    train.train_and_show("Forecaster", files, horizon, split=_steps(split), **options)


@with_options(series_options)
def forecast(
    files: Files,
    horizon: Annotated[int | None, Option(help="How many steps ahead. [default: the model's]")] = None,
    model: Annotated[
        str | None, Option(metavar="DIR", help="Use this model. [default: train one now]")
    ] = None,
    minutes: Annotated[float | None, Option(help="Wall time for the whole command.")] = None,
    seed: Annotated[int | None, Option(help="[default: 0]")] = None,
    split: Split = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the forecast and its backtest.")
    ] = None,
    encoding: Encoding = None,
    device: Device = None,
    threads: Threads = None,
    as_json: AsJson = False,
    **reading: Any,
) -> None:
    """Forecast a series, and say whether that beats plain baselines on rows that training never saw."""
    began = time.time()
    machine: dict[str, Any] = {"device": device, "threads": threads}
    plot = plot and picture_path(plot)
    from padless.data.series.read import read_series
    from padless.tasks.forecast.result import understood

    if model is None:
        if horizon is None:
            raise PadlessError("say how many steps to forecast with --horizon")
        series = read_series(files, encoding=encoding, **reading)
        budget: dict[str, Any] = {"minutes": minutes, "seed": seed, "began": began, "split": _steps(split)}
        forecaster = padless.Forecaster.train(series, horizon, **budget, **machine)
    else:
        forecaster = load_for("forecast", model, list(files), machine)
        if horizon not in (None, forecaster.horizon) or (minutes, seed, split) != (None, None, None):
            raise PadlessError(
                f"{model} is trained, for a horizon of {forecaster.horizon}. "
                "Leave out the options for training."
            )
        series = forecaster.read(files, encoding=encoding, **reading)
        print(understood(series), file=sys.stderr)
    result = forecaster.forecast(series)
    print(result.report(), file=sys.stderr)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        result.write_csv(sys.stdout)
    if plot:
        result.plot(plot)
