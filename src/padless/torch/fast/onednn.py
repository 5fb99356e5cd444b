"""Matrix products by oneDNN on AMD's processors with AVX-512, where PyTorch's usual MKL leaves half idle."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn import functional as F

from padless.torch.fast.eager import is_eager_on_cpu

_ABILITIES = torch.cpu.get_capabilities()
ONEDNN_IS_FASTER = bool(
    _ABILITIES.get("sse4a") and _ABILITIES.get("avx512_f") and torch.backends.mkldnn.is_available()
)
SMALLEST_PRODUCT = 2**22  # multiplications; oneDNN takes longer to start on one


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
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
        rows, inputs = grad.reshape(-1, len(weight)), x.reshape(-1, x.shape[-1])
        return (
            linear(grad, weight.T) if wanted[0] else None,
            linear(rows.T, inputs.T) if wanted[1] else None,
            rows.sum(0) if wanted[2] else None,
        )
