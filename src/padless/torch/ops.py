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
        return torch.tensor(values, dtype=dtype, device=self.device)
