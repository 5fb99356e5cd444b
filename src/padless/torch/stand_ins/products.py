"""A linear layer's three matrix products in training: in floats by PyTorch, or in integers by kernels."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from padless.host.threads import map_in_threads
from padless.kernels import gradients, linear
from padless.kernels.maths import NONE

WORK_FOR_A_THREAD = 2**25  # products of bytes, or about a quarter of a millisecond


def array(x: Tensor) -> np.ndarray:
    """The same memory, as the kernels take it."""
    x = x.detach().contiguous()
    return (x.view(torch.uint16) if x.dtype == torch.bfloat16 else x).numpy()


class Operand(Protocol):
    """A matrix that takes part in several products. It keeps what they can share."""

    def times(self, weight: "Operand", bias: Tensor | None, activation: int) -> Tensor:
        """`activation(self @ weight.T + bias)`."""

    def back_through(self, weight: "Operand") -> Tensor:
        """`self @ weight`."""

    def add_weight_gradient(self, x: "Operand", sums: Tensor) -> None:
        """`sums += self.T @ x`."""


def operand(x: Tensor, precision: str) -> Operand:
    return IntegerOperand(x, precision) if precision.startswith("int") else FloatOperand(x, precision)


def result_dtype(precision: str) -> torch.dtype:
    return torch.bfloat16 if precision == "bfloat16" else torch.float32


class FloatOperand:
    def __init__(self, x: Tensor, precision: str) -> None:
        self.x = x.detach().to(result_dtype(precision))

    def times(self, weight: Operand, bias: Tensor | None, activation: int) -> Tensor:
        assert isinstance(weight, FloatOperand)
        y = self.x @ weight.x.T if bias is None else torch.addmm(bias.to(self.x.dtype), self.x, weight.x.T)
        if activation != NONE:
            gradients.activate_all(array(y), activation, array(y))
        return y

    def back_through(self, weight: Operand) -> Tensor:
        assert isinstance(weight, FloatOperand)
        return self.x @ weight.x

    def add_weight_gradient(self, x: Operand, sums: Tensor) -> None:
        assert isinstance(x, FloatOperand)
        gradients.accumulate(array(self.x.T @ x.x), array(sums))


class IntegerOperand:
    """Each product rounds it along the axis that the product sums over."""

    def __init__(self, x: Tensor, precision: str) -> None:
        self.x, self.precision = array(x), precision
        self.rows: linear.Quantised | None = None
        self.packed: linear.Packed | None = None
        self.packed_transpose: linear.Packed | None = None

    def times(self, weight: Operand, bias: Tensor | None, activation: int) -> Tensor:
        assert isinstance(weight, IntegerOperand)
        weight.packed = weight.packed or linear.pack(
            weight.x, None if bias is None else array(bias), self.precision
        )
        return self._rows_times(weight.packed, len(weight.x), activation)

    def back_through(self, weight: Operand) -> Tensor:
        assert isinstance(weight, IntegerOperand)
        return self._rows_times(weight._transposed(), weight.x.shape[1], NONE)

    def add_weight_gradient(self, x: Operand, sums: Tensor) -> None:
        assert isinstance(x, IntegerOperand)
        _multiply(linear.quantised(self.x.T, self.precision), x._transposed(), linear.ADD_TO_OUT, array(sums))

    def _transposed(self) -> linear.Packed:
        self.packed_transpose = self.packed_transpose or linear.pack(self.x.T, None, self.precision)
        return self.packed_transpose

    def _rows_times(self, weights: linear.Packed, outputs: int, activation: int) -> Tensor:
        self.rows = self.rows or linear.quantised(self.x, self.precision)
        out = torch.empty(len(self.x), outputs)
        _multiply(self.rows, weights, activation, out.numpy())
        return out


def _multiply(x: linear.Quantised, weights: linear.Packed, activation: int, out: np.ndarray) -> None:
    """On as many threads as PyTorch may use."""
    parts = max(min(torch.get_num_threads(), len(out) * weights.panels.nbytes // WORK_FOR_A_THREAD), 1)

    def multiply(part: int) -> None:
        some = slice(len(out) * part // parts, len(out) * (part + 1) // parts)
        linear.linear(linear.Quantised(x.rows[some], x.scales[some]), weights, out[some], activation)

    map_in_threads(multiply, range(parts), parts)
