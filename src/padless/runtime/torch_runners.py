"""Running with PyTorch: on an accelerator, or while training."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from padless.checkpoint import Checkpoint, Folder
from padless.errors import PadlessError
from padless.runtime.machine import Machine
from padless.torch.ops import to_device
from padless.torch.parts import Linear
from padless.torch.saving import from_checkpoint
from padless.torch.stand_ins.fused import fuse
from padless.torch.stand_ins.gpu import compiled
from padless.torch.stand_ins.products import result_dtype

# All but cuDNN's, which plans anew for each shape, and so for nearly every step of decoding.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class OnDevice(NamedTuple):
    """The fields of a `Runner`."""

    model: nn.Module
    put: Callable[[np.ndarray], Tensor]
    get: Callable[[Tensor], np.ndarray]
    running: Callable[[], AbstractContextManager[object]] = nullcontext


def on_accelerator(saved: Checkpoint, folder: Folder, machine: Machine) -> OnDevice:
    """Only the matrix products are narrowed. Norms, pooling and the residual stream stay float32."""
    model = from_checkpoint(saved, folder).requires_grad_(False)
    for part in model.modules():
        if isinstance(part, Linear):
            part.to(result_dtype(machine.precision))
    with _running(machine):
        model.to(machine.device)
    return plain(compiled(model, machine.device), machine.device)._replace(running=partial(_running, machine))


def for_training(model: nn.Module, machine: Machine, gradient_sample: float) -> OnDevice:
    if machine.device == "cpu":
        return plain(fuse(model, machine.precision, gradient_sample))
    return plain(compiled(model, machine.device), machine.device)


def plain(model: nn.Module, device: str = "cpu") -> OnDevice:
    return OnDevice(model, partial(to_device, device=torch.device(device)), _to_numpy)


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)


@contextmanager
def _running(machine: Machine) -> Iterator[None]:
    kind = torch.device(machine.device).type
    narrowed = torch.autocast(kind, torch.bfloat16) if machine.precision == "bfloat16" else nullcontext()
    try:
        with narrowed, sdpa_kernel(ATTENTION_KERNELS) if kind == "cuda" else nullcontext():
            yield
    except torch.OutOfMemoryError:
        raise PadlessError(
            f"{machine.device} ran out of memory. End other programs that use it, or pass --device cpu."
        ) from None
