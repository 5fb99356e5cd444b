"""What a model is, what it learned from and how well it does, for someone who did not train it."""

from collections.abc import Sequence
from typing import Any

import msgspec

from padless.checkpoint import Folder, is_unfinished
from padless.data.series.calendar import Calendar
from padless.pretrained import files_of, open_files
from padless.pretrained.card import read_card
from padless.tasks.loading import TASKS

SIZES = {
    "encoder_layers": "{} encoder layers",
    "decoder_layers": "{} decoder layers",
    "num_layers": "{} layers",
    "d_model": "width {}",
    "num_heads": "{} heads",
    "vocab_size": "{:,} subwords",
}
EXAMPLES = "pairs", "texts", "sentences", "rows"
ORIGINS = "imported_from", "commit", "started_from"
NAMES_SHOWN = 12


def describe(model: Folder) -> dict[str, Any]:
    """Everything that is recorded. It imports no framework."""
    files = files_of(model)
    saved = open_files(files)
    config, card = saved.config, saved.config.training
    if "imported_from" in card:
        card = card | read_card(files)
    weights = sum(weight.size for weight in saved.weights.values())
    whole = {"command": saved.task_name, "kind": config.kind, "weights": weights}
    return whole | {"settings": config.settings, "task": config.task} | card


def summary(whole: dict[str, Any]) -> dict[str, Any]:
    """The gist of `describe`, a line for each question."""
    task, settings, task_settings = whole["command"], whole["settings"], whole["task"]
    sizes = [form.format(settings[name]) for name, form in SIZES.items() if name in settings]
    lines = {
        "task": f"{task} (padless.{TASKS[task]})" if task else f"none: it is a bare {whole['kind']}",
        "labels": _some(settings.get("labels")),
        "forecasts": task == "forecast" and _forecasts(task_settings),
        "size": f"{whole['weights']:,} weights: {', '.join(sizes)}",
        **{name.replace("_", " "): _some(whole.get(name)) for name in ORIGINS},
        "trained on": _data(whole) or "not recorded",
        "training": "steps" in whole and _training(whole),
        "scores": _scores(whole) or "not recorded",
        **{name: _some(whole.get(name)) for name in ("language", "license")},
    }
    return {name: line for name, line in lines.items() if line}


def _some(names: str | Sequence[str] | None) -> str:
    listed = [names] if isinstance(names, str) else list(names or [])
    more = len(listed) - NAMES_SHOWN
    shown = ", ".join(map(str, listed[:NAMES_SHOWN]))
    return f"{shown} and {more:,} more" if more > 0 else shown


def _forecasts(task_settings: dict[str, Any]) -> str:
    span = msgspec.convert(task_settings["calendar"], Calendar).span(task_settings["layout"]["horizon"])
    helped = f", with the help of {_some(task_settings['covariates'])}" if task_settings["covariates"] else ""
    return f"{_some(task_settings['targets'])} for the next {span}{helped}"


def _data(card: dict[str, Any]) -> str:
    counts = [f"{card[noun]:,} {noun}" for noun in EXAMPLES if noun in card]
    until = [f"seen until {card['seen_until']}"] if "seen_until" in card else []
    return "; ".join(filter(None, [_some(card.get("trained_on")), *counts, *until]))


def _training(card: dict[str, Any]) -> str:
    forms = {
        "steps": "{:,} steps",
        "epochs": "{:g} epochs",
        "seconds": "{:,.0f} s",
        "ended_by": "ended by {}",
    }
    facts = [form.format(card[name]) for name, form in forms.items() if card.get(name) is not None]
    ending = "; unfinished, and --resume carries on" if is_unfinished(card) else ""
    return ", ".join(facts) + ending


def _scores(card: dict[str, Any]) -> list[str]:
    valid = {
        name.removeprefix("valid_"): value
        for name, value in card.items()
        if name.startswith("valid_") and value is not None
    }
    data = next((f"{valid[noun]:,} validation {noun}" for noun in EXAMPLES if noun in valid), "validation")
    own = {name: value for name, value in valid.items() if name not in EXAMPLES and "int8" not in name}
    found = [own | {"on": data}] if own else []
    found += [one | {"on": f"{one['on']}, by its own card"} for one in card.get("reported_scores", [])]
    return [
        ", ".join(f"{name} {value}" for name, value in one.items() if name != "on") + f" on {one['on']}"
        for one in found
    ]
