"""The output layer and its loss, for training on a CPU."""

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


class Targets(NamedTuple):
    labels: np.ndarray
    padding_id: int
    smoothing: float
    shares: np.ndarray  # of the smoothing, for each token


class FusedTable:
    """Stands in for a `Table`."""

    def __init__(self, part: Table, precision: str, sampled_share: float) -> None:
        self.part, self.sampled_share = part, sampled_share
        # Most probabilities are far smaller than one step of int8.
        self.precision = "int16" if precision == "int8" else precision

    def __call__(self, ids: Tensor) -> Tensor:
        return self.part.weight.index_select(0, ids)

    def loss(self, x: Tensor, labels: Tensor, padding_id: int, smoothing: float) -> Tensor:
        """In training it may be an estimate: the softmax is over the labels and a sample of the other tokens.

        Each sampled token then counts for as many as it stands for.
        """
        weight, bias, size = self.part.weight, self.part.bias, len(self.part.weight)
        tokens, places = np.unique(labels.numpy(), return_inverse=True)
        count = max(round(self.sampled_share * size), FEWEST_SAMPLED)
        if not (self.part.training and self.sampled_share and len(tokens) + count < 0.8 * size):
            targets = Targets(labels.numpy(), padding_id, smoothing, np.full(size, 1 / size, np.float32))
            return _Loss.apply(x, weight, bias, targets, self.precision, torch.is_grad_enabled())

        others = np.delete(np.arange(size), tokens)
        chosen = torch.from_numpy(
            np.concatenate([tokens, others[torch.randperm(len(others))[:count].numpy()]])
        )
        stands_for = np.repeat(np.array([1, len(others) / count], np.float32), [len(tokens), count])
        shifts = torch.from_numpy(np.log(stands_for))
        padding = int(np.searchsorted(tokens, padding_id)) if padding_id in tokens else -1
        targets = Targets(places.astype(np.int32), padding, smoothing, stands_for / np.float32(size))
        bias = shifts if bias is None else shifts + bias[chosen]
        loss = _Loss.apply(
            x, weight.index_select(0, chosen), bias, targets, self.precision, torch.is_grad_enabled()
        )
        # The shifts are no part of the logits that the smoothing looks at.
        return loss + smoothing * np.count_nonzero(places != padding) * float(targets.shares @ shifts.numpy())


class _Loss(Function):
    """It works out its gradients as it goes, so no logits are kept."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        targets: Targets,
        precision: str,
        learning: bool,
    ) -> Tensor:
        grad_x, grad_weight = torch.empty_like(x), torch.zeros_like(weight)
        table, loss = operand(weight, precision), 0.0
        rows = max(LOGITS_AT_ONCE // len(weight) // 64 * 64, 256)
        for top in range(0, len(x), rows):
            block = slice(top, top + rows)
            inputs = operand(x[block], precision)
            logits = inputs.times(table, bias, NONE)
            loss += gradients.cross_entropy(array(logits), targets.labels[block], *targets[1:])
            if learning:
                grad = operand(logits, precision)
                grad_x[block] = grad.back_through(table)
                grad.add_weight_gradient(inputs, grad_weight)
        ctx.save_for_backward(grad_x, grad_weight)
        return torch.tensor(loss)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *(saved * grad for saved in ctx.saved_tensors), None, None, None, None
