"""The passes between the matrix products of a training step."""

import numpy as np

from padless.kernels.compiler import kernel
from padless.kernels.maths import FLOAT, exp, first_lanes, row_maximum, scratch
from padless.kernels.vectors import LANES, if_greater, load, multiply_add, splat, store, total


@kernel
def cross_entropy(logits: np.ndarray, labels: np.ndarray, padding_id: int, smoothing: float) -> float:
    """The summed loss with label smoothing. The logits are overwritten with their gradient."""
    width, loss = logits.shape[1], 0.0
    powers, spread = scratch(1, width + LANES, FLOAT), np.float32(smoothing / width)
    for row in range(len(logits)):
        label = labels[row]
        if label == padding_id:
            for c in range(0, width, LANES):
                store(logits, row, c, width - c, splat(0.0))
            continue
        peak, mass, sums = row_maximum(logits, row, width), splat(0.0), splat(0.0)
        for c in range(0, width, LANES):
            logit = load(logits, row, c, width - c)
            power = first_lanes(exp(logit - peak), width - c, 0.0)
            store(powers, 0, c, LANES, power)
            mass, sums = mass + power, sums + logit
        right = total(load(logits, row, label, 1))
        loss += peak + np.log(total(mass)) - (1 - smoothing) * right - spread * total(sums)
        share = np.float32(1) / total(mass)
        powers[0, label] -= (1 - smoothing) / share
        for c in range(0, width, LANES):
            store(logits, row, c, width - c, multiply_add(load(powers, 0, c, LANES), share, -spread))
    return loss


@kernel
def bias_backward(
    grad: np.ndarray, relu_output: np.ndarray, grad_before: np.ndarray, grad_bias: np.ndarray
) -> None:
    """Add up the rows of `grad`. First take it back through a `relu_output`, if any, into `grad_before`."""
    width = grad.shape[1]
    for top in range(0, len(grad), 8):
        for c in range(0, width, LANES):
            n, sums = width - c, load(grad_bias, 0, c, width - c)
            for row in range(top, min(top + 8, len(grad))):
                passed = load(grad, row, c, n)
                if len(relu_output):
                    passed = if_greater(load(relu_output, row, c, n), 0.0, passed, 0.0)
                    store(grad_before, row, c, n, passed)
                sums = sums + passed
            store(grad_bias, 0, c, n, sums)


@kernel
def accumulate(x: np.ndarray, sums: np.ndarray) -> None:
    """`sums += x` for arrays of different types, which PyTorch does by way of a copy."""
    for c in range(0, x.size, LANES):
        store(sums, 0, c, x.size - c, load(sums, 0, c, x.size - c) + load(x, 0, c, x.size - c))
