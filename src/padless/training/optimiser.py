"""Muon for the layers' matrices and AdamW for the rest, on one flat buffer of weights."""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from padless.training.job import Recipe
from padless.training.team import Team

MOMENTUM = 0.95
# Keller Jordan's quintic for Muon. Three rounds train as well as the usual five.
NEWTON_SCHULZ = [(3.4445, -4.7750, 2.0315)] * 3
ADAM_STEP_SIZE = 0.2  # the usual root mean square of AdamW's step, which Muon's is scaled to
AVERAGE_OVER = 0.08  # about this share of the latest steps counts in the average
NOTES = 4


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the larger singular values of each matrix near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT.contiguous()).mT
    x = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)
    for a, b, c in NEWTON_SCHULZ:
        gram = x @ x.mT
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        x = factor @ x
    return x


class Optimiser:
    """Makes the model's weights and gradients views of flat buffers, so that one call handles them all."""

    def __init__(self, model: nn.Module, recipe: Recipe, team: Team, dtype: torch.dtype) -> None:
        self.recipe, self.team, self.steps = recipe, team, 0
        by_shape = defaultdict(list)
        for module in model.modules():
            if isinstance(module, nn.Linear):
                by_shape[module.weight.shape].append(module.weight)
        matrices = [weight for group in by_shape.values() for weight in group]
        taken = set(matrices)
        others = [weight for weight in model.parameters() if weight not in taken]

        self.weights = nn.utils.parameters_to_vector(matrices + others).detach()
        self.average = self.weights.clone()
        # The notes ride along with the gradients, which saves the workers a second meeting in each step.
        self.message = self.weights.new_zeros(len(self.weights) + NOTES)
        self.grads, self.notes = self.message[:-NOTES], self.message[-NOTES:]
        sizes = [weight.numel() for weight in matrices + others]
        for weight, data, grad in zip(
            matrices + others, self.weights.split(sizes), self.grads.split(sizes), strict=True
        ):
            weight.data, weight.grad = data.view_as(weight), grad.view_as(weight)

        self.num_matrix_weights = sum(sizes[: len(matrices)])
        self.shapes = [(len(group), *shape) for shape, group in by_shape.items()]
        self.momentum = self.weights.new_zeros(self.num_matrix_weights)
        # Each worker orthogonalises its share of each shape's matrices.
        self.shares = [-(-count // team.size) * rows * columns for count, rows, columns in self.shapes]
        self.updates = self.weights.new_zeros(team.size, sum(self.shares), dtype=dtype)
        self.rest = self.weights[self.num_matrix_weights :]
        self.rest_moments = torch.zeros_like(self.rest), torch.zeros_like(self.rest)

    def step(self, rate: float, terms: float) -> None:
        """Follow the gradients, which are sums of `terms` terms, at this share of the peak rate."""
        rate *= self.recipe.learning_rate
        self.steps += 1
        # Clipped to length 1, so that one odd batch cannot swamp the momentum.
        self.grads /= torch.dot(self.grads, self.grads).sqrt().clamp(min=terms)
        self._muon(rate)
        self._adamw(rate)
        self.average.lerp_(self.weights, 1 / (1 + AVERAGE_OVER * self.steps))
        self.message.zero_()

    def _muon(self, rate: float) -> None:
        weights, grads = self.weights[: self.num_matrix_weights], self.grads[: self.num_matrix_weights]
        self.momentum.lerp_(grads, 1 - MOMENTUM)
        sizes, rank = [count * rows * columns for count, rows, columns in self.shapes], self.team.rank
        updates = self.updates.split(self.shares, 1)
        for shape, update, grad, momentum in zip(
            self.shapes, updates, grads.split(sizes), self.momentum.split(sizes), strict=True
        ):
            mine = slice(rank * update.shape[1], (rank + 1) * update.shape[1])
            ahead = grad[mine].lerp_(momentum[mine], MOMENTUM).to(update.dtype).view(-1, *shape[1:])
            update[rank, : ahead.numel()].view_as(ahead).copy_(orthogonalise(ahead))
        self.team.share(self.updates)
        weights.mul_(1 - rate * self.recipe.weight_decay)
        for shape, update, group in zip(self.shapes, updates, weights.split(sizes), strict=True):
            for piece, change in zip(group.split(update.shape[1]), update, strict=False):
                piece.sub_(change[: len(piece)], alpha=rate * ADAM_STEP_SIZE * max(shape[1:]) ** 0.5)

    def _adamw(self, rate: float) -> None:
        # The function, since making a torch.optim optimiser imports the compiler: a second and 100 MB.
        adamw(
            [self.rest],
            [self.grads[self.num_matrix_weights :]],
            [self.rest_moments[0]],
            [self.rest_moments[1]],
            [],
            [self.rest.new_tensor(self.steps - 1)],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.98,
            lr=rate,
            weight_decay=self.recipe.weight_decay,
            eps=1e-8,
            maximize=False,
        )
