"""Stand-ins for training on a CPU: PyTorch's matrix products, with one kernel for the work between two."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import Function

from padless.core.layouts import Layout, PackedLayout
from padless.core.packing import positions_of
from padless.kernels import attention, gradients, norm
from padless.kernels.maths import ACTIVATIONS, NONE, RELU
from padless.kernels.positions import look_up_sinusoids, rotate
from padless.kernels.residual import Sum, add
from padless.torch import parts
from padless.torch.attention import Attend
from padless.torch.fast.swap import Model, swap_parts

LOGITS_AT_ONCE = 2**21  # they are written and read three times, so they should stay in the cache


def fuse(model: Model, dtype: torch.dtype) -> Model:
    """A twin for packed tokens, with products in `dtype`. It shares the model's weights and its mode."""
    # What a norm gives is the residual stream, which stays float32, unless norms come first.
    normed = dtype if model.settings.norm_first else torch.float32  # type: ignore[union-attr]

    def stand_in(part: nn.Module) -> object:
        match part:
            case parts.Linear():
                return partial(_linear, part, dtype)
            case parts.Add():
                return lambda x, update: add(x, update, part.p * part.training)
            case parts.Norm():
                return partial(_norm, part, normed)
            case Attend() if not part.description.dropout:
                part.description.require("training on a CPU", implements=("rotary",))
                return partial(_attend, part)
            case parts.Table():
                return _Table(part, dtype)
            case parts.Sinusoids():
                return lambda positions: torch.from_numpy(look_up_sinusoids(positions.numpy(), part.d_model))
            case nn.Dropout():
                return lambda x: _Dropout.apply(x, part.p) if part.training and part.p else x
        return None

    return swap_parts(model, stand_in)


def array(x: Tensor) -> np.ndarray:
    """The same memory, as the kernels take it."""
    x = x.detach().contiguous()
    return (x.view(torch.uint16) if x.dtype == torch.bfloat16 else x).numpy()


def _seed() -> int:
    return int(torch.randint(2**62, ()))


def _linear(part: parts.Linear, dtype: torch.dtype, x: Tensor) -> Tensor:
    if x.dtype != dtype:  # query, key and value share one copy
        x = vars(x)["narrowed"] if "narrowed" in vars(x) else vars(x).setdefault("narrowed", x.to(dtype))
    return _Linear.apply(x, part.weight, part.bias, ACTIVATIONS[part.activation])


class _Linear(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, activation: int) -> Tensor:
        weight, ctx.sums, ctx.activation = weight.to(x.dtype), weight.grad, activation
        y = before = torch.addmm(bias.to(x.dtype), x, weight.T)
        if activation != NONE:
            y = before if activation == RELU else torch.empty_like(before)  # ReLU's output tells its slope
            gradients.activate_all(array(before), activation, array(y))
        ctx.save_for_backward(x, weight, x.new_empty(0, 0) if activation == NONE else before)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, weight, before = ctx.saved_tensors
        grad_before, grad_bias = torch.empty_like(before), torch.zeros(len(weight))
        gradients.bias_backward(
            array(grad), ctx.activation, array(before), array(grad_before), grad_bias.numpy()
        )
        grad = grad if ctx.activation == NONE else grad_before
        grad_weight = grad.T @ x
        if ctx.sums is not None:  # autograd would copy it to float32 and then add it: two passes
            gradients.accumulate(array(grad_weight), array(ctx.sums))
        return grad @ weight, grad_weight if ctx.sums is None else None, grad_bias, None


def _norm(part: parts.Norm, dtype: torch.dtype, x: Tensor | Sum) -> Tensor:
    if not isinstance(x, Sum):
        x = Sum(x, torch.empty(0, 0, dtype=dtype))
    x.value, out = _AddNorm.apply(x.x, x.update, part.weight, part.bias, float(x.rate), part.eps, dtype)
    return out


class _AddNorm(Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        update: Tensor,
        weight: Tensor,
        bias: Tensor,
        rate: float,
        epsilon: float,
        dtype: Any,
    ) -> tuple[Tensor, Tensor]:
        summed, out = torch.empty(x.shape) if len(update) else x.detach(), torch.empty(x.shape, dtype=dtype)
        ctx.dropout, ctx.epsilon, ctx.update = (
            (rate, _seed() if rate else 0),
            epsilon,
            (update.shape, update.dtype),
        )
        affine = array(weight), array(bias), epsilon
        norm.add_norm(array(x), array(update), *ctx.dropout, *affine, array(summed), array(out))
        ctx.save_for_backward(summed, weight)
        ctx.set_materialize_grads(False)
        return summed, out

    @staticmethod
    def backward(ctx: Any, grad_summed: Tensor | None, grad_out: Tensor) -> Any:
        summed, weight = ctx.saved_tensors
        grad_x, grad_update = torch.empty(summed.shape), torch.empty(ctx.update[0], dtype=ctx.update[1])
        grad_affine = torch.zeros(2, len(weight))
        grads = summed[:0] if grad_summed is None else grad_summed, grad_out, grad_x, grad_update, grad_affine
        norm.add_norm_backward(array(summed), *ctx.dropout, array(weight), ctx.epsilon, *map(array, grads))
        return grad_x, grad_update, *grad_affine, None, None, None


class _Dropout(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float) -> Tensor:
        ctx.dropout = rate, _seed()
        return _Dropout.backward(ctx, x)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        out = grad.new_empty(grad.shape)
        norm.dropout(array(grad), *ctx.dropout, array(out))
        return out, None


def _attend(
    part: Attend, query: Tensor, key: Tensor, value: Tensor, *, layout: Layout, causal: bool
) -> Tensor:
    if not isinstance(layout, PackedLayout) or layout.cache is not None or layout.weights is not None:
        raise layout.refused_by("training on a CPU")
    heads = part.description.num_heads
    if part.description.rotary:
        query = _Rotate.apply(query, positions_of(layout.query_offsets, len(query)), heads)
        key = _Rotate.apply(key, positions_of(layout.key_offsets, len(key)), heads)
    return _Attend.apply(query, key, value, (layout.query_offsets, layout.key_offsets, heads, causal))


class _Rotate(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, positions: np.ndarray, num_heads: int) -> Tensor:
        out, ctx.positions, ctx.num_heads = x.new_empty(x.shape), positions, num_heads
        rotate(array(x), positions, num_heads, array(out))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        out = grad.new_empty(grad.shape)
        rotate(array(grad), ctx.positions, ctx.num_heads, array(out), back=True)
        return out, None, None


def _blank(like: Tensor, offsets: np.ndarray) -> Tensor:
    """For a kernel to fill in, but for the filler after the last sequence, which is zero."""
    blank = like.new_empty(like.shape)
    array(blank)[offsets[-1] :] = 0
    return blank


class _Attend(Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, layout: Any) -> Tensor:
        out, ctx.layout = _blank(query, layout[0]), layout
        attention.attend(array(query), array(key), array(value), *layout, array(out))
        ctx.save_for_backward(query, key, value)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        query, key, value = inputs = ctx.saved_tensors
        grads = _blank(query, ctx.layout[0]), _blank(key, ctx.layout[1]), _blank(value, ctx.layout[1])
        attention.attend_backward(*map(array, inputs), *ctx.layout, array(grad), tuple(map(array, grads)))
        return *grads, None


class _Table:
    def __init__(self, part: parts.Table, dtype: torch.dtype) -> None:
        self.part, self.dtype = part, dtype

    def __call__(self, ids: Tensor) -> Tensor:
        return self.part.weight.index_select(0, ids)

    def loss(self, x: Tensor, labels: Tensor, padding_id: int, smoothing: float) -> Tensor:
        judge = self.part.bias, labels.numpy(), padding_id, smoothing
        return _Loss.apply(x.to(self.dtype), self.part.weight, judge, torch.is_grad_enabled())


class _Loss(Function):
    """The output layer and the loss. It works out its gradients as it goes, so no logits are kept."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, judge: Any, learning: bool) -> Tensor:
        bias, labels, *options = judge
        grad_x, grad_weight = x.new_empty(x.shape), torch.zeros(weight.shape)
        weight, loss = weight.to(x.dtype), 0.0
        rows = max(LOGITS_AT_ONCE // len(weight) // 64 * 64, 256)
        for top in range(0, len(x), rows):
            block = slice(top, top + rows)
            logits = x[block] @ weight.T
            if bias is not None:
                logits += bias
            loss += gradients.cross_entropy(array(logits), labels[block], *options)
            if learning:
                torch.mm(logits, weight, out=grad_x[block])
                gradients.accumulate(array(logits.T @ x[block]), grad_weight.numpy())
        ctx.save_for_backward(grad_x, grad_weight)
        return torch.tensor(loss)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return *(saved * grad for saved in ctx.saved_tensors), None, None
