"""The output layer and its loss, for training on a CPU.

Nearly all tokens are so unlikely at every place in a block that their logits' gradient is tiny. So the
gradient may go back through a sample of the tokens, which spares most of two of the layer's three products.
The loss is exact, and the gradient is right on average.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from padless.kernels import gradients
from padless.kernels.maths import NONE
from padless.torch.parts import Table
from padless.torch.stand_ins.products import array, operand

LOGITS_AT_ONCE = 2**21  # they are written and read three times, so they should stay in the cache
FEWEST_SAMPLED = 512


class Judging(NamedTuple):
    padding_id: int
    smoothing: float
    precision: str
    is_learning: bool
    sampled: int  # how many tokens' logits the gradient goes through


class FusedTable:
    """Stands in for a `Table`."""

    def __init__(self, part: Table, precision: str, gradient_sample: float) -> None:
        self.part, self.precision, size = part, precision, len(part.weight)
        sampled = max(round(gradient_sample * size), FEWEST_SAMPLED)
        self.sampled = sampled if gradient_sample and 2 * sampled <= size else size

    def __call__(self, ids: Tensor) -> Tensor:
        return self.part.weight.index_select(0, ids)

    def loss(self, x: Tensor, labels: Tensor, padding_id: int, smoothing: float) -> Tensor:
        judging = Judging(padding_id, smoothing, self.precision, torch.is_grad_enabled(), self.sampled)
        return _Loss.apply(x, self.part.weight, self.part.bias, labels.numpy(), judging)


class _Loss(Function):
    """It works out its gradients as it goes, so no logits are kept."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, labels: np.ndarray, judging: Judging
    ) -> Tensor:
        grad_x, grad_weight = torch.empty_like(x), torch.zeros_like(weight)
        # Most probabilities are far smaller than one step of int8.
        finer = "int16" if judging.precision == "int8" else judging.precision
        table, whole_table, loss = operand(weight, judging.precision), operand(weight, finer), 0.0
        rows = max(LOGITS_AT_ONCE // len(weight) // 64 * 64, 256)
        for top in range(0, len(x), rows):
            block, squares = slice(top, top + rows), np.zeros(len(weight), np.float32)
            grad = operand(x[block], judging.precision).times(table, bias, NONE)  # the logits, so far
            loss += gradients.cross_entropy(
                array(grad), labels[block], judging.padding_id, judging.smoothing, squares
            )
            if not judging.is_learning:
                continue
            inputs = operand(x[block], finer)
            if judging.sampled == len(weight):
                passed = operand(grad, finer)
                grad_x[block] = passed.back_through(whole_table)
                passed.add_weight_gradient(inputs, grad_weight)
                continue
            tokens, factors = _priority_sample(np.sqrt(squares), judging.sampled)
            columns, sums = grad.new_empty(len(grad), len(tokens)), torch.zeros(len(tokens), x.shape[1])
            gradients.take_columns(array(grad), tokens.numpy(), factors, array(columns))
            passed = operand(columns, finer)
            grad_x[block] = passed.back_through(operand(weight.index_select(0, tokens), finer))
            passed.add_weight_gradient(inputs, sums)
            grad_weight.index_add_(0, tokens, sums)
        ctx.save_for_backward(grad_x, grad_weight)
        return torch.tensor(loss)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *(saved * grad for saved in ctx.saved_tensors), None, None, None


def _priority_sample(sizes: np.ndarray, count: int) -> tuple[Tensor, np.ndarray]:
    """Which items to keep, and factors that make any sum over them right on average.

    This is Duffield, Lund and Thorup's priority sampling. Large items are always kept, with a factor of 1.
    """
    sizes = np.maximum(sizes, 1e-20)
    priorities = sizes / (1 - torch.rand(len(sizes)).numpy())
    order = np.argpartition(-priorities, count)
    kept = np.sort(order[:count])
    return torch.from_numpy(kept), np.maximum(priorities[order[count]] / sizes[kept], 1)
