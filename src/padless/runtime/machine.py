"""Where a model runs, in what precision, and on how many cores."""

from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Literal

import numpy as np

from padless.core.cores import usable_cores
from padless.core.errors import PadlessError, notify
from padless.core.settings import check_choice, check_positive
from padless.kernels import linear, processor
from padless.kernels.maths import NONE
from padless.runtime import accelerators

Precision = Literal["auto", "float32", "bfloat16", "int8"]


@dataclass(frozen=True)
class Machine:
    device: str
    precision: str
    threads: int
    copies: int = 1  # how many like it train together under torchrun

    @classmethod
    def choose(
        cls, device: str | None, precision: str, threads: int | None, *, int8_keeps_score: bool = False
    ) -> "Machine":
        check_choice("precision", precision, Precision)
        check_positive(threads=threads)
        if device:
            device = accelerators.checked_device(device)
        else:
            device = "cpu" if precision == "int8" else accelerators.default_device()
        on_cpu = device == "cpu"
        native_bfloat16 = processor.native_bfloat16() if on_cpu else accelerators.has_bfloat16(device)
        if precision == "auto":
            precision = "bfloat16" if native_bfloat16 else "float32"
            if on_cpu and int8_keeps_score and int8_is_fast() and int8_is_right():
                precision = "int8"
        elif precision == "bfloat16" and not native_bfloat16:
            notify("this device has no native bfloat16: it will be slower than float32")
        elif precision == "int8" and not on_cpu:
            raise PadlessError(f"int8 runs on the CPU only, not on {device}")
        elif precision == "int8" and not int8_is_right():
            notify("int8 fails its self-check on this processor, so float32 is used")
            precision = "float32"
        return cls(device, precision, threads or usable_cores())


def int8_is_fast() -> bool:
    return processor.int8_instructions() != "portable"


@cache
def int8_is_right() -> bool:
    """With inputs and weights at both ends of their range, where narrow sums would saturate."""
    # Turning the columns leaves these all of one size.
    flat = np.tile(np.kron([1, 1, 1, -1], [1, 1, 1, -1]), 16)
    signs = np.where(np.arange(256) < np.array([[0], [64], [256]]), -flat, flat).astype(np.float32)
    found = np.empty((3, 3), np.float32)
    linear.linear(signs, *linear.pack(signs, np.zeros(3), "int8"), NONE, found)
    return np.allclose(found, [[256, 128, -256], [128, 256, -128], [-256, -128, 256]], rtol=1e-4)


def describe() -> dict[str, object]:
    """The paths that this machine gets by default."""
    training, running = (
        Machine.choose(None, "auto", None),
        Machine.choose(None, "auto", None, int8_keeps_score=True),
    )
    return {
        "device": training.device,
        "cores": training.threads,
        "training_precision": training.precision,
        "running_precision": running.precision,
        "native_bfloat16": processor.native_bfloat16(),
        "int8_instructions": processor.int8_instructions(),
        "int8_self_check": "passed" if int8_is_right() else "failed",
        "torch": next((one.version for one in metadata.distributions(name="torch")), "not installed"),
    }
