"""The rules by which every task picks a model's size and recipe from its data, budget and memory."""

import math
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import psutil
import torch

from padless.errors import PadlessError
from padless.host.cores import control_groups
from padless.model.settings import BlockSettings
from padless.runtime.machine import Machine
from padless.training.options import Options
from padless.training.recipe import Recipe

Shape = TypeVar("Shape", bound=BlockSettings)

EPOCHS_WITHOUT_A_BUDGET = 40
EPOCHS_REMEMBERED = 5  # weight decay forgets a step after this many; it curbs overfitting better than dropout
BYTES_PER_WEIGHT = 36  # for one worker: the weight, its gradient, moments, average, best value and copies
BYTES_PER_PROCESS = 10**9
# On one core that trains in this precision by default: bfloat16 with AVX-512, and the others with AVX2.
OPERATIONS_PER_SECOND = {"bfloat16": 3e11, "int8": 1e11, "int16": 8e10, "float32": 5e10}


def operations_per_second(machine: Machine) -> float:
    """Roughly, in training. It is not measured, so that the same command picks the same model."""
    if machine.device != "cpu":
        return 5e12
    return machine.threads * OPERATIONS_PER_SECOND[machine.precision]


def tokens_seen(options: Options, machine: Machine, tokens: int, weights_per_token: float) -> float:
    """In the whole run, by a model that multiplies each token by this many weights."""
    if options.steps is not None:
        return options.steps * (options.batch_tokens or 2048)
    if options.minutes is None:
        return EPOCHS_WITHOUT_A_BUDGET * tokens
    return 60 * options.minutes * machine.copies * operations_per_second(machine) / (6 * weights_per_token)


def shape_of(kind: type[Shape], options: Options, d_model: int, d_ff: int, **others: Any) -> Shape:
    """A model of this size, as far as the options allow."""
    if options.d_model is not None:
        d_model, d_ff = options.d_model, options.d_model * d_ff // d_model
    elif options.num_heads is not None:
        d_model += -d_model % (2 * options.num_heads)
    most_heads = min(max(4, d_model // 64), 64)
    heads = options.num_heads or max(count for count in range(1, most_heads + 1) if d_model % count == 0)
    chosen = {"d_model": d_model, "d_ff": d_ff, "num_heads": heads, "norm_first": True}
    arguments: dict[str, Any] = chosen | others | options.shape()
    if "vocab_size" in others:  # the one learned, which may be below the one asked for
        arguments = {"positions": "sinusoidal" if d_model // heads % 2 else "rotary"} | arguments
        arguments["vocab_size"] = others["vocab_size"]
    return kind(**arguments)


def recipe_of(options: Options, tokens: int, **chosen: Any) -> Recipe:
    """The `chosen` recipe, as far as the options allow, for a training set of this many tokens."""
    recipe = chosen | options.pick(*Recipe.__struct_fields__)
    steps_remembered = EPOCHS_REMEMBERED * tokens / recipe["batch_tokens"]
    recipe.setdefault("weight_decay", min(1 / (recipe["learning_rate"] * steps_remembered), 0.5))
    rounded: Any = {name: float(f"{x:.3g}") if isinstance(x, float) else x for name, x in recipe.items()}
    return Recipe(**rounded)


def fine_tuning(shape: BlockSettings) -> dict[str, Any]:
    """The token table is frozen: it is most of a small model's weights, and a batch moves few of them."""
    rate = 2e-4 * (384 / shape.d_model) ** 1.5
    return {"learning_rate": rate, "weight_decay": 0.01, "muon": False, "frozen": ("tokens", "output_tokens")}


def with_dropout(shape: Shape, options: Options, dropout: float) -> Shape:
    return replace(shape, dropout=round(dropout, 2) if options.dropout is None else options.dropout)


def power_of_two(value: float) -> int:
    return 2 ** round(math.log2(value))


def capacity(device: str) -> int:
    """In bytes. It is not what is free just now, so that the same command takes the same steps."""
    if device.startswith("cuda"):
        return torch.cuda.get_device_properties(device).total_memory
    limits = [psutil.virtual_memory().total]
    for group in control_groups("memory"):
        for name in "memory.max", "memory.limit_in_bytes":  # version 2, and version 1
            with suppress(OSError, ValueError):  # the other version, or "max"
                limits.append(int((group / name).read_text()))
    if sys.platform == "linux":
        limits += [psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def check_fits(shape: BlockSettings, machine: Machine) -> None:
    # Even the narrowest layer is a dozen Python objects.
    needed = BYTES_PER_WEIGHT * shape.matrix_weights() + 10**5 * _layers(shape)
    if needed > (held := capacity(machine.device)):
        raise PadlessError(
            f"a model of {shape.matrix_weights():,} weights needs about {needed / 1e9:,.0f} GB to train, "
            f"and there are {held / 1e9:,.0f} GB. Choose a smaller one."
        )


def most_workers(weights: int) -> int:
    """On this machine's CPU. Each one more has gradients and a working copy."""
    return 1 + (capacity("cpu") - BYTES_PER_WEIGHT * weights) // (12 * weights + BYTES_PER_PROCESS)


def tokens_at_once(shape: BlockSettings, machine: Machine) -> int:
    """How many tokens' activations fit in a worker's share of a quarter of the memory that weights leave."""
    per_token = 4 * _layers(shape) * (14 * shape.d_model + 3 * shape.d_ff)
    if machine.device == "cpu":
        per_token *= machine.threads
    else:  # a CPU keeps no logits
        per_token += 6 * getattr(shape, "vocab_size", 0)
    return max((capacity(machine.device) - BYTES_PER_WEIGHT * shape.matrix_weights()) // (4 * per_token), 128)


def _layers(shape: BlockSettings) -> int:
    return getattr(shape, "encoder_layers", 0) + getattr(shape, "decoder_layers", 0)
