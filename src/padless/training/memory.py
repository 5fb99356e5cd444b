"""How much memory a run may use, and what fits in it."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch

from padless.core.errors import PadlessError
from padless.torch.machine import Machine

BYTES_PER_WEIGHT = 36  # for one worker: the weight, its gradient, moments, average, best value and copies
BYTES_PER_PROCESS = 10**9
CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def capacity(device: str) -> int:
    """In bytes. It is not what is free just now, so that the same command takes the same steps."""
    if device.startswith("cuda"):
        return torch.cuda.get_device_properties(device).total_memory
    limits = [psutil.virtual_memory().total]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    if sys.platform == "linux":
        limits += [psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def check_fits(shape: Any, machine: Machine) -> None:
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


def tokens_at_once(shape: Any, machine: Machine) -> int:
    """How many tokens' activations fit in a worker's share of a quarter of the memory that weights leave."""
    per_token = 4 * _layers(shape) * (14 * shape.d_model + 3 * shape.d_ff)
    if machine.device == "cpu":
        per_token *= machine.threads
    else:  # a CPU keeps no logits
        per_token += 6 * getattr(shape, "vocab_size", 0)
    return max((capacity(machine.device) - BYTES_PER_WEIGHT * shape.matrix_weights()) // (4 * per_token), 128)


def _layers(shape: Any) -> int:
    return shape.encoder_layers + getattr(shape, "decoder_layers", 0)
