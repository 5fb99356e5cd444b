"""Finding a GPU that works. PyTorch is slow to import, so it is asked only if a GPU's driver is there."""

import ctypes
import os
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from padless.errors import PadlessError, notify


@cache
def default_device() -> str:
    if not _has_driver() or ("torch" not in sys.modules and find_spec("torch") is None):
        return "cpu"
    import torch

    if not torch.cuda.is_available():
        return "cpu"
    try:
        return checked_device("cuda")
    except PadlessError as error:  # such as a card that this build of PyTorch has no kernels for
        notify(f"{error}. The CPU is used.")
        return "cpu"


def checked_device(name: str) -> str:
    """The device's name as PyTorch spells it, once it has worked out a sum."""
    if str(name) == "cpu":
        return "cpu"
    try:
        import torch

        device = torch.device(name)
        (torch.zeros(1, device=device) + 1).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise PadlessError(f"cannot use the device {name!r}: {str(error).splitlines()[0][:200]}") from None
    return "cpu" if device.type == "cpu" else str(device)


def has_bfloat16(device: str) -> bool:
    import torch

    return device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False)


def _has_driver() -> bool:
    if sys.modules.get("torch") is not None or Path("/dev/kfd").exists():  # that file is AMD's
        return True
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True
