"""Where a model runs, in what precision, and on how many cores."""

from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Literal

import numpy as np

from padless.errors import PadlessError, notify
from padless.host.cores import usable_cores
from padless.kernels import linear, processor
from padless.model.settings import check_choice, check_positive
from padless.runtime import accelerators

Precision = Literal["auto", "float32", "bfloat16", "int16", "int8"]


@dataclass(frozen=True)
class Machine:
    device: str
    precision: str
    threads: int
    copies: int = 1  # how many like it train together under torchrun

    @classmethod
    def choose(
        cls,
        device: str | None,
        precision: str,
        threads: int | None,
        *,
        int8_keeps_score: bool = False,
        for_training: bool = False,
    ) -> "Machine":
        check_choice("precision", precision, Precision)
        check_positive(threads=threads)
        if device:
            device = accelerators.checked_device(device)
        else:
            device = "cpu" if precision.startswith("int") else accelerators.default_device()
        on_cpu = device == "cpu"
        native_bfloat16 = processor.native_bfloat16() if on_cpu else accelerators.has_bfloat16(device)
        if precision == "auto":
            precision = "bfloat16" if native_bfloat16 else "float32"
            if on_cpu and not native_bfloat16 and int16_is_fast():
                precision = "int16"
            may_use_int8 = int8_keeps_score and not (for_training and native_bfloat16)
            if on_cpu and may_use_int8 and int8_is_fast() and int8_is_right():
                precision = "int8"
        elif precision == "bfloat16" and not native_bfloat16:
            notify("this device has no native bfloat16: it will be slower than float32")
        elif precision.startswith("int") and not on_cpu:
            raise PadlessError(f"{precision} runs on the CPU only, not on {device}")
        elif precision == "int8" and not int8_is_right():
            notify("int8 fails its self-check on this processor, so float32 is used")
            precision = "float32"
        return cls(device, precision, threads or usable_cores())


def int16_is_fast() -> bool:
    """ARM has no instruction that multiplies and adds pairs of int16."""
    return processor.has("avx2")


def int8_is_fast() -> bool:
    return processor.integer_instructions() != "portable"


@cache
def int8_is_right() -> bool:
    """With inputs and weights at both ends of their range, where narrow sums would saturate."""
    # Turning the columns leaves these all of one size.
    flat = np.tile(np.kron([1, 1, 1, -1], [1, 1, 1, -1]), 16)
    signs = np.where(np.arange(256) < np.array([[0], [64], [256]]), -flat, flat).astype(np.float32)
    weights = linear.pack(signs, None, "int8")
    found = linear.linear(linear.quantised(signs, "int8"), weights, np.empty((3, 3), np.float32))
    return np.allclose(found, [[256, 128, -256], [128, 256, -128], [-256, -128, 256]], rtol=0.03)


def describe() -> dict[str, object]:
    """The paths that this machine gets by default."""
    training = Machine.choose(None, "auto", None, int8_keeps_score=True, for_training=True)
    running = Machine.choose(None, "auto", None, int8_keeps_score=True)
    return {
        "device": training.device,
        "cores": training.threads,
        "training_precision": training.precision,
        "running_precision": running.precision,
        "pretrained_precision": Machine.choose(None, "auto", None).precision,
        "native_bfloat16": processor.native_bfloat16(),
        "int8_instructions": processor.integer_instructions(),
        "int8_self_check": "passed" if int8_is_right() else "failed",
        "torch": next((one.version for one in metadata.distributions(name="torch")), "not installed"),
    }
