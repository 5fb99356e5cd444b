"""A model made ready to run on packed NumPy ids, by the fastest path that the machine has."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from padless.core import wiring
from padless.kernels import parts as fast
from padless.kernels.positions import look_up_sinusoids
from padless.torch import parts
from padless.torch.attend import Attend
from padless.torch.fused import fuse
from padless.torch.gpu import compiled
from padless.torch.machine import Machine
from padless.torch.ops import to_device
from padless.torch.swap import swap_parts


@dataclass(frozen=True)
class Runner:
    model: Any
    put: Callable[[np.ndarray], Any] = np.asarray  # to what the model takes
    get: Callable[[Any], np.ndarray] = np.asarray  # and back

    @classmethod
    def of(cls, model: nn.Module, machine: Machine) -> "Runner":
        if machine.device == "cpu":
            # glibc hands a batch's memory back, only to fault it in again, unless it has seen a larger block
            # freed. Loading a large model frees one anyway; a small model would run at half its speed.
            np.empty(2**24, np.uint8)
            output_table = wiring.output_table(model) if hasattr(model, "decoder") else None
            return cls(swap_parts(model, partial(_stand_in, machine.precision, output_table)))
        model = copy.deepcopy(model).to(machine.device, machine.dtype).eval().requires_grad_(False)
        return cls.plain(compiled(model, machine.device), machine.device)

    @classmethod
    def for_training(cls, model: nn.Module, machine: Machine) -> "Runner":
        """It shares the model's weights and its mode."""
        twin = fuse(model, machine.dtype) if machine.device == "cpu" else compiled(model, machine.device)
        return cls.plain(twin, machine.device)

    @classmethod
    def plain(cls, model: Any, device: Any = None) -> "Runner":
        device = device or next(model.parameters()).device
        return cls(
            model,
            partial(to_device, device=torch.device(device)),
            lambda tensor: (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True),
        )


def _stand_in(precision: str, output_table: nn.Module | None, part: nn.Module) -> Any:
    weights = [weight.numpy(force=True) for weight in part.parameters(recurse=False)]
    match part:
        case parts.Linear():
            return fast.Linear(weights[0], weights[1], part.activation, precision)
        case parts.Add():
            return fast.add
        case parts.Norm():
            return fast.Norm(weights[0], weights[1], part.eps)
        case Attend():
            return fast.Attend(part.settings, precision)
        case parts.Table():
            bias = None if part.bias is None else part.bias.numpy()
            return fast.Table(weights[0], precision if part is output_table else None, bias)
        case parts.Pool():
            return partial(fast.pool, pooling=part.pooling, unit_length=part.unit_length)
        case parts.Sinusoids():
            return partial(look_up_sinusoids, d_model=part.d_model)
        case nn.Dropout():
            return lambda x: x
    return None
