"""PyTorch under the names that `padless.core.ops.Ops` asks for."""

from typing import Any

import torch
from torch import Tensor


class TorchOps:
    reshape: Any = staticmethod(torch.reshape)
    swapaxes: Any = staticmethod(torch.transpose)
    stack: Any = staticmethod(torch.stack)
    sin: Any = staticmethod(torch.sin)
    cos: Any = staticmethod(torch.cos)

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def shape(self, x: Tensor) -> torch.Size:
        return x.shape

    def array(self, values: Any, dtype: torch.dtype) -> Tensor:
        if torch.compiler.is_compiling():  # where it is a constant
            return torch.tensor(values, dtype=dtype, device=self.device)
        return to_device(torch.tensor(values, dtype=dtype, device="cpu"), self.device)


def to_device(array: Any, device: torch.device) -> Tensor:
    """Without waiting for the work that a GPU has queued: CUDA takes its own copy before this returns."""
    return torch.as_tensor(array, device="cpu").to(device, non_blocking=device.type == "cuda")
