"""Dropout on a CPU, where drawing random numbers takes longer than the arithmetic around it."""

import torch
from torch import Tensor
from torch.nn import functional as F

from padless.torch.fast.eager import is_eager_on_cpu

FEWEST_ELEMENTS = 2**13


def add_dropped(x: Tensor, update: Tensor, rate: float) -> Tensor:
    """`x + dropout(update)`. Each draw from PyTorch's generator serves four elements, and not one."""
    if not (is_eager_on_cpu(update) and update.numel() >= FEWEST_ELEMENTS and 2**-10 < rate < 1 - 2**-10):
        return x + F.dropout(update, rate)
    draws = torch.empty(-(-update.numel() // 4), dtype=torch.int64, device="cpu").random_(-(2**63), None)
    dropped = round(rate * 2**16)  # of the values that 16 bits can have
    kept = draws.view(torch.int16)[: update.numel()].view(update.shape) >= dropped - 2**15
    return torch.addcmul(x, update, kept.view(torch.uint8).to(update.dtype), value=2**16 / (2**16 - dropped))
