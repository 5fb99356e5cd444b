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
    """Makes the model's weights and gradients views of flat buffers. Each worker updates its own part."""

    def __init__(self, model: nn.Module, recipe: Recipe, team: Team, dtype: torch.dtype) -> None:
        self.recipe, self.team, self.dtype, self.steps = recipe, team, dtype, 0
        by_shape = defaultdict(list)
        for name, module in model.named_modules():
            if name.rpartition(".")[2] in recipe.frozen:
                module.requires_grad_(False)
            elif recipe.muon and isinstance(module, nn.Linear) and ".layers." in f".{name}":
                by_shape[module.weight.shape].append(module.weight)
        matrices = [weight for group in by_shape.values() for weight in group]
        self.parameters = list(dict.fromkeys(matrices + [w for w in model.parameters() if w.requires_grad]))
        self.sizes = [weight.numel() for weight in self.parameters]

        count, device = sum(self.sizes), self.parameters[0].device
        self.weights, self.average, self.best = team.shared(3, count, device)
        self.grads = team.shared(team.size, count, device)
        if team.rank == 0:
            torch.cat([weight.detach().flatten() for weight in self.parameters], out=self.weights)
            self.average.copy_(self.weights)
        team.meet()
        self.use(self.weights)
        for weight, grad in zip(self.parameters, self.grads[team.rank].split(self.sizes), strict=True):
            weight.grad = grad.view_as(weight)

        self.matrix_parts, start = [], 0
        for shape, group in by_shape.items():
            mine, size = team.part_of(len(group)), shape.numel()
            place = slice(start + mine.start * size, start + mine.stop * size)
            self.matrix_parts.append((place, self.weights.new_zeros(len(mine), *shape)))  # with its momentum
            start += len(group) * size
        mine = team.part_of(count - start)
        self.rest = slice(start + mine.start, start + mine.stop)
        self.rest_moments = self.weights.new_zeros(2, len(mine))
        self.places = [place for place, _ in self.matrix_parts] + [self.rest]

    def use(self, weights: Tensor) -> None:
        """Point the model at `self.weights`, `self.average` or `self.best`."""
        for weight, data in zip(self.parameters, weights.split(self.sizes), strict=True):
            weight.data = data.view_as(weight)

    def keep(self, weights: Tensor) -> None:
        """As the best."""
        for place in self.places:
            self.best[place] = weights[place]
        self.team.meet()

    def step(self, rate: float, terms: float) -> None:
        """Follow the gradients, which sum `terms` terms, at this share of the peak rate.

        The workers must have met since they wrote their gradients.
        """
        rate *= self.recipe.learning_rate
        self.steps += 1
        total, *others = self.grads
        for place in self.places:
            for other in others:
                total[place].add_(other[place])
        (squares,) = self.team.add_up(
            float(sum(torch.dot(total[place], total[place]) for place in self.places))
        )
        # Clipped to length 1, so that one odd batch cannot swamp the momentum.
        divisor = max(squares**0.5, terms)
        for place, momentum in self.matrix_parts:
            self._muon(
                self.weights[place].view_as(momentum),
                total[place].view_as(momentum).div_(divisor),
                momentum,
                rate,
            )
        self._adamw(self.weights[self.rest], total[self.rest], divisor, rate)
        stride = 1 if self.steps <= 32 else 4  # by then the average is long enough to do with every fourth
        for place in self.places:
            if self.steps % stride == 0:
                self.average[place].lerp_(self.weights[place], stride / (stride + AVERAGE_OVER * self.steps))
            self.grads[:, place] = 0
        self.team.meet()

    def _muon(self, weights: Tensor, grads: Tensor, momentum: Tensor, rate: float) -> None:
        momentum.lerp_(grads, 1 - MOMENTUM)
        update = orthogonalise(grads.lerp_(momentum, MOMENTUM).to(self.dtype))
        weights.mul_(1 - rate * self.recipe.weight_decay)
        weights.sub_(update, alpha=rate * ADAM_STEP_SIZE * max(weights.shape[1:]) ** 0.5)

    def _adamw(self, weights: Tensor, grads: Tensor, divisor: float, rate: float) -> None:
        # The function, since making a torch.optim optimiser imports the compiler: a second and 100 MB.
        adamw(
            [weights],
            [grads],
            [self.rest_moments[0]],
            [self.rest_moments[1]],
            [],
            [weights.new_tensor(self.steps - 1)],
            fused=True,
            grad_scale=weights.new_tensor(divisor),
            amsgrad=False,
            beta1=0.9,
            beta2=0.98,
            lr=rate,
            weight_decay=self.recipe.weight_decay,
            eps=1e-8,
            maximize=False,
        )
