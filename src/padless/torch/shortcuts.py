"""Faster ways to a linear layer and to dropout for the bare layers on a CPU, from PyTorch's own operators."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad
from torch.nn import functional as F

# PyTorch multiplies float32 with MKL, which leaves half of AMD's AVX-512 units idle. oneDNN does not.
_ABILITIES = torch.cpu.get_capabilities()
ONEDNN_IS_FASTER = bool(
    _ABILITIES.get("sse4a") and _ABILITIES.get("avx512_f") and torch.backends.mkldnn.is_available()
)
SMALLEST_PRODUCT = 2**22  # multiplications; oneDNN takes longer to start on one
SMALLEST_DROPOUT = 2**13


def is_eager_on_cpu(x: Tensor) -> bool:
    """Whatever traces, transforms or watches a model gets the textbook operators."""
    return (
        not torch.compiler.is_compiling()
        and type(x) is Tensor
        and x.is_cpu
        and not torch.jit.is_tracing()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
        and forward_ad._current_level < 0
    )


def is_untouched(part: torch.nn.Module) -> bool:
    """A user's hook, or a part of their own, expects to be called, and with (batch, length, width)."""
    has_hooks = part._forward_hooks or part._forward_pre_hooks or part._backward_hooks
    return not has_hooks and type(part).__module__.startswith("padless.")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if ONEDNN_IS_FASTER and not torch.compiler.is_compiling():
        outputs, inputs = weight.shape
        work = (x.numel() + 8 * inputs) * outputs  # reading the weights takes as long as eight more rows
        if work >= SMALLEST_PRODUCT and _suits_onednn(x, weight):
            if not torch.is_grad_enabled():
                return _multiply(x, weight, bias)
            if work >= 4 * SMALLEST_PRODUCT:  # a Function of our own has its price too
                return _Product.apply(x, weight, bias)
    return F.linear(x, weight, bias)


def add_dropped(x: Tensor, update: Tensor, rate: float) -> Tensor:
    """`x + dropout(update)`. Each draw from PyTorch's generator serves four elements, and not one."""
    if not is_eager_on_cpu(update) or not 2**-10 < rate < 1 - 2**-10:
        return x + F.dropout(update, rate)
    if update.numel() < SMALLEST_DROPOUT:
        return torch.addcmul(x, update, torch.empty_like(update).bernoulli_(1 - rate), value=1 / (1 - rate))
    draws = torch.empty(-(-update.numel() // 4), dtype=torch.int64, device="cpu").random_(-(2**63), None)
    dropped = round(rate * 2**16)
    kept = draws.view(torch.int16)[: update.numel()].view(update.shape) >= dropped - 2**15
    return torch.addcmul(x, update, kept.view(torch.uint8).to(update.dtype), value=2**16 / (2**16 - dropped))


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    is_plain = is_eager_on_cpu(x) and type(weight) in (Tensor, torch.nn.Parameter) and weight.is_cpu
    is_wanted = torch.backends.mkldnn.enabled and not torch.is_autocast_enabled("cpu")
    fits = x.dtype == weight.dtype == torch.float32 and x.numel() > 0 and x.shape[-1] == weight.shape[1]
    return is_plain and fits and bool(is_wanted)


def _multiply(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # It reads either layout of a dense matrix, and takes a very slow path for any other.
    weight = weight if weight.T.is_contiguous() else weight.contiguous()
    bias = None if bias is None else bias.contiguous()
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


class _Product(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _multiply(x, weight, bias).detach()  # a view from in here could not be changed in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
        rows, inputs = grad.reshape(-1, len(weight)), x.reshape(-1, x.shape[-1])
        return (
            linear(grad, weight.T) if wanted[0] else None,
            linear(rows.T, inputs.T) if wanted[1] else None,
            rows.sum(0) if wanted[2] else None,
        )
