"""Stand-ins for training on a CPU: matrix products, with one kernel for all the work between two."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import Function

from padless.kernels import attention, gradients, norm
from padless.kernels.maths import ACTIVATIONS, NONE, RELU
from padless.kernels.positions import rotate
from padless.kernels.residual import Sum, add
from padless.model.attention import AttentionDescription
from padless.model.layouts import Layout, PackedLayout
from padless.model.packing import positions_of
from padless.model.position_tables import look_up_sinusoids, table_length, turns
from padless.torch import parts
from padless.torch.attention import Attend
from padless.torch.stand_ins.loss import FusedTable
from padless.torch.stand_ins.products import array, operand, result_dtype
from padless.torch.stand_ins.swap import Model, swap_parts


def fuse(model: Model, precision: str, gradient_sample: float = 0.0) -> Model:
    """A twin for packed tokens, with products in `precision`. It shares the model's weights and its mode."""
    # What a norm gives is the residual stream, which stays float32, unless norms come first.
    normed = result_dtype(precision) if model.settings.norm_first else torch.float32  # type: ignore[union-attr]

    def stand_in(part: nn.Module) -> object:
        match part:
            case parts.Linear():
                return partial(_linear, part, precision)
            case parts.Add():
                return lambda x, update: add(x, update, part.p * part.training)
            case parts.Norm():
                return partial(_norm, part, normed)
            case Attend() if not part.description.dropout:
                part.description.require("training on a CPU", implements=("rotary",))
                return partial(_attend, part)
            case parts.Table():
                return FusedTable(part, precision, gradient_sample)
            case parts.Sinusoids():
                return lambda positions: torch.from_numpy(look_up_sinusoids(positions.numpy(), part.d_model))
            case nn.Dropout():
                return lambda x: _Dropout.apply(x, part.p) if part.training and part.p else x
        return None

    return swap_parts(model, stand_in)


def _seed() -> int:
    return int(torch.randint(2**62, ()))


def _linear(part: parts.Linear, precision: str, x: Tensor) -> Tensor:
    if "operand" not in vars(x):  # the query, the key and the value share one
        vars(x)["operand"] = operand(x, precision)
    return _Linear.apply(x, part.weight, part.bias, precision, ACTIVATIONS[part.activation])


class _Linear(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, precision: str, activation: int) -> Tensor:
        ctx.x, ctx.weight, ctx.parameter = vars(x)["operand"], operand(weight, precision), weight
        ctx.precision, ctx.activation = precision, activation
        # ReLU's output tells its slope. For the others, their input is kept.
        y = before = ctx.x.times(ctx.weight, bias, RELU if activation == RELU else NONE)
        if activation not in (NONE, RELU):
            y = torch.empty_like(before)
            gradients.activate_all(array(before), activation, array(y))
        ctx.save_for_backward(y.new_empty(0, 0) if activation == NONE else before)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (before,) = ctx.saved_tensors
        grad_before, grad_bias = torch.empty_like(before), torch.zeros(grad.shape[1])
        gradients.bias_backward(
            array(grad), ctx.activation, array(before), array(grad_before), array(grad_bias)
        )
        passed = operand(grad if ctx.activation == NONE else grad_before, ctx.precision)
        # Adding to the weight's gradient here spares autograd a pass over it.
        sums = ctx.parameter.grad
        grad_weight = torch.zeros_like(ctx.parameter) if sums is None else None
        passed.add_weight_gradient(ctx.x, sums if grad_weight is None else grad_weight)
        grad_x = passed.back_through(ctx.weight) if ctx.needs_input_grad[0] else None
        ctx.x = ctx.weight = None
        return grad_x, grad_weight, grad_bias, None, None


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
        dtype: torch.dtype,
    ) -> tuple[Tensor, Tensor]:
        summed, out = torch.empty(x.shape) if len(update) else x.detach(), torch.empty(x.shape, dtype=dtype)
        ctx.dropout, ctx.epsilon = (rate, _seed() if rate else 0), epsilon
        ctx.update = update.shape, update.dtype
        affine = array(weight), array(bias), epsilon, True
        norm.add_norm(array(x), array(update), *ctx.dropout, *affine, array(summed), array(out), 0, 1)
        ctx.save_for_backward(summed, weight)
        ctx.set_materialize_grads(False)
        return summed, out

    @staticmethod
    def backward(ctx: Any, grad_summed: Tensor | None, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        summed, weight = ctx.saved_tensors
        grad_x, grad_update = torch.empty(summed.shape), torch.empty(ctx.update[0], dtype=ctx.update[1])
        grad_affine = torch.zeros(2, len(weight))
        grads = summed[:0] if grad_summed is None else grad_summed, grad_out, grad_x, grad_update, grad_affine
        norm.add_norm_backward(
            array(summed), *ctx.dropout, array(weight), ctx.epsilon, True, *map(array, grads)
        )
        return grad_x, grad_update, *grad_affine, None, None, None


class _Dropout(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float) -> Tensor:
        out, ctx.dropout = x.new_empty(x.shape), (rate, _seed())
        norm.dropout(array(x), *ctx.dropout, array(out))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        out = grad.new_empty(grad.shape)
        norm.dropout(array(grad), *ctx.dropout, array(out))
        return out, None


def _attend(
    part: Attend, query: Tensor, key: Tensor, value: Tensor, *, layout: Layout, causal: bool
) -> Tensor:
    if not isinstance(layout, PackedLayout) or layout.cache is not None or layout.weights is not None:
        raise layout.refused_by("training on a CPU")
    if part.description.rotary:
        query = _rotate(query, layout.query_offsets, part.description)
        key = _rotate(key, layout.key_offsets, part.description)
    return _Attend.apply(query, key, value, layout, attention.Rules.of(part.description, causal))


def _rotate(x: Tensor, offsets: np.ndarray, description: AttentionDescription) -> Tensor:
    positions = positions_of(offsets, len(x))
    return _Rotate.apply(x, (positions, turns(table_length(positions), description), False))


class _Rotate(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rotation: tuple[np.ndarray, np.ndarray, bool]) -> Tensor:
        out, ctx.rotation = x.new_empty(x.shape), rotation
        rotate(array(x), *rotation, 1.0, array(out), 0, 1)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        out = grad.new_empty(grad.shape)
        rotate(array(grad), *ctx.rotation, -1.0, array(out), 0, 1)
        return out, None


def _blank(like: Tensor, offsets: np.ndarray) -> Tensor:
    """For a kernel to fill in, but for the filler after the last sequence, which is zero."""
    blank = like.new_empty(like.shape)
    array(blank)[offsets[-1] :] = 0
    return blank


class _Attend(Function):
    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, layout: PackedLayout, rules: attention.Rules
    ) -> Tensor:
        out, ctx.offsets, ctx.rules = (
            torch.empty_like(query),
            (layout.query_offsets, layout.key_offsets),
            rules,
        )
        inputs = array(query), array(key), array(value)
        attention.attend(*inputs, *ctx.offsets, *rules, attention.NO_BIASES, array(out), 0, 1)
        ctx.save_for_backward(query, key, value)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (query, key, value), (queries, keys) = ctx.saved_tensors, ctx.offsets
        grads = _blank(query, queries), _blank(key, keys), _blank(value, keys)
        inputs = array(query), array(key), array(value)
        attention.attend_backward(*inputs, queries, keys, ctx.rules, array(grad), tuple(map(array, grads)))
        return *grads, None, None
