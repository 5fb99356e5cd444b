"""PyTorch under the names that `padless.model.ops.Ops` asks for."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


class TorchOps:
    reshape = staticmethod(torch.reshape)
    swapaxes = staticmethod(torch.transpose)
    stack = staticmethod(torch.stack)
    sin = staticmethod(torch.sin)
    cos = staticmethod(torch.cos)

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def shape(self, x: Tensor) -> torch.Size:
        return x.shape

    def array(self, values: Sequence[float], dtype: torch.dtype) -> Tensor:
        if torch.compiler.is_compiling():  # where it is a constant
            return torch.tensor(values, dtype=dtype, device=self.device)
        return to_device(torch.tensor(values, dtype=dtype, device="cpu"), self.device)


def to_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Without waiting for the work that a GPU has queued: CUDA takes its own copy before this returns."""
    return torch.as_tensor(array, device="cpu").to(device, non_blocking=device.type == "cuda")
