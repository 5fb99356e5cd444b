"""The commands for series."""

import json
import sys
import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from padless.cli import train
from padless.cli.series_options import series_options
from padless.cli.shared import AsJson, Device, Encoding, Threads, with_options
from padless.errors import PadlessError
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


def model_options(
    model: Annotated[
        str | None, Option(metavar="DIR", help="Use this model. [default: train one now]")
    ] = None,
    minutes: Annotated[float | None, Option(help="Wall time for the whole command.")] = None,
    seed: Annotated[int | None, Option(help="[default: 0]")] = None,
    encoding: Encoding = None,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Which model forecasts, and on what machine."""


@with_options(model_options, series_options)
def forecast(
    files: Files,
    horizon: Annotated[int | None, Option(help="How many steps ahead. [default: the model's]")] = None,
    split: Split = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the forecast and its backtest.")
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Forecast a series, and say whether that beats plain baselines on rows that training never saw."""
    began = time.time()
    from padless.tasks.forecast import command

    plot = plot and picture_path(plot)
    result = command.forecast(files, horizon, split=_steps(split), began=began, **options)
    print(result.report(), file=sys.stderr)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        result.write_csv(sys.stdout)
    if plot:
        result.plot(plot)
