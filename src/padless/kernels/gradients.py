"""The passes between the matrix products of a training step."""

import numpy as np

from padless.kernels.compiler import kernel
from padless.kernels.maths import FLOAT, NONE, activate, first_lanes, rough_exp, row_maximum, scratch, slope
from padless.kernels.vectors import LANES, load, multiply_add, splat, store, total


@kernel
def cross_entropy(
    logits: np.ndarray, labels: np.ndarray, padding_id: int, smoothing: float, squares: np.ndarray
) -> float:
    """The summed loss. The logits become their gradient, whose squares are added up for each column."""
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
            power = first_lanes(rough_exp(logit - peak), width - c, 0.0)
            store(powers, 0, c, LANES, power)
            mass, sums = mass + power, sums + logit
        right = total(load(logits, row, label, 1))
        loss += peak + np.log(total(mass)) - (1 - smoothing) * right - spread * total(sums)
        share = np.float32(1) / total(mass)
        powers[0, label] -= (1 - smoothing) / share
        for c in range(0, width, LANES):
            grad = multiply_add(load(powers, 0, c, LANES), share, -spread)
            store(logits, row, c, width - c, grad)
            store(squares, 0, c, width - c, multiply_add(grad, grad, load(squares, 0, c, width - c)))
    return loss


@kernel
def take_columns(x: np.ndarray, columns: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """`out = x[:, columns] * factors`."""
    taken, width = scratch(1, len(columns), x.dtype), len(columns)
    for row in range(len(x)):
        for c in range(width):
            taken[0, c] = x[row, np.uint64(columns[c])]
        for c in range(0, width, LANES):
            store(out, row, c, width - c, load(taken, 0, c, width - c) * load(factors, 0, c, width - c))


@kernel
def activate_all(x: np.ndarray, activation: int, out: np.ndarray) -> None:
    for c in range(0, x.size, LANES):
        store(out, 0, c, x.size - c, activate(load(x, 0, c, x.size - c), activation))


@kernel
def bias_backward(
    grad: np.ndarray, activation: int, x: np.ndarray, grad_x: np.ndarray, grad_bias: np.ndarray
) -> None:
    """Take `grad` back through the activation of x, if any, into `grad_x`; and add up its rows."""
    width = grad.shape[1]
    for top in range(0, len(grad), 8):
        for c in range(0, width, LANES):
            n, sums = width - c, load(grad_bias, 0, c, width - c)
            for row in range(top, min(top + 8, len(grad))):
                passed = load(grad, row, c, n)
                if activation != NONE:
                    passed = passed * slope(load(x, row, c, n), activation)
                    store(grad_x, row, c, n, passed)
                sums = sums + passed
            store(grad_bias, 0, c, n, sums)


@kernel
def accumulate(x: np.ndarray, sums: np.ndarray) -> None:
    """`sums += x` for arrays of different types, which PyTorch does by way of a copy."""
    for c in range(0, x.size, LANES):
        store(sums, 0, c, x.size - c, load(sums, 0, c, x.size - c) + load(x, 0, c, x.size - c))
