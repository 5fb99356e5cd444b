"""From a command's options to a model, and to a call of one of its methods."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import padless
from padless.cli.series_options import series_options
from padless.cli.shared import Device, Precision, Threads
from padless.data.files.lines import check_readable
from padless.errors import PadlessError

# A model that never skips or cuts its input is always strict, and needs no such parameter.
ALWAYS_ALLOWED = {"strict"}


def machine_options(precision: Precision = "auto", device: Device = None, threads: Threads = None) -> None:
    """What every command that runs a model takes."""


def load_for(verb: str | None, model: str, files: Sequence[Path | None], machine: dict[str, Any]) -> Any:
    for file in filter(None, files):  # before a model is downloaded
        check_readable(file)
    loaded = padless.load(model, **machine)
    if verb not in (None, loaded.verb):
        raise PadlessError(f"{model} cannot {verb}. It is a model for `padless {loaded.verb}`.")
    return loaded


def take_options(options: dict[str, Any], group: Callable[..., None]) -> dict[str, Any]:
    """Removes from `options` those that `group` declares, and gives them."""
    return {name: options.pop(name) for name in inspect.signature(group).parameters}


def call(model: Any, name: str, inputs: Sequence[object], options: dict[str, Any]) -> Any:
    """Calls a method with the options that were given. Its signature says which it takes."""
    kind = f"a model for `padless {model.verb}`"
    if not hasattr(model, name):
        raise PadlessError(f"`padless {name}` does not apply to {kind}")
    method = getattr(model, name)
    signature = inspect.signature(method)
    known = set(signature.parameters)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        known |= {*inspect.signature(series_options).parameters, "encoding"}  # a forecaster's `**reading`
    given = {option: value for option, value in options.items() if value not in (None, [])}
    if stray := sorted(given.keys() - known - ALWAYS_ALLOWED):
        raise PadlessError(f"--{stray[0].replace('_', '-')} does not apply to {kind}")
    try:
        signature.bind_partial(*inputs)
    except TypeError:
        raise PadlessError(f"{kind} cannot take {len(inputs)} files") from None
    return method(*inputs, **{option: value for option, value in given.items() if option in known})
