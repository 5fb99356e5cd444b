"""Muon for the layers' matrices and AdamW for the rest, on one flat buffer of weights."""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from padless.training.recipe import Recipe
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
    """Makes the model's weights and gradients views of flat buffers. A step never waits for a GPU."""

    def __init__(self, model: nn.Module, recipe: Recipe, team: Team, dtype: torch.dtype) -> None:
        self.recipe, self.team, self.dtype = recipe, team, dtype
        by_shape = defaultdict(list)
        for name, module in model.named_modules():
            if name.rpartition(".")[2] in recipe.frozen:
                module.requires_grad_(False)
            elif recipe.muon and isinstance(module, nn.Linear) and ".layers." in f".{name}":
                by_shape[module.weight.shape].append(module.weight)
        matrices = [weight for group in by_shape.values() for weight in group]
        names: dict[Tensor, str] = {
            weight: name for name, weight in model.named_parameters() if weight.requires_grad
        }
        self.parameters = {names[weight]: weight for weight in [*matrices, *names]}

        sizes, device = [weight.numel() for weight in self.parameters.values()], next(iter(names)).device
        count, in_matrices = sum(sizes), sum(sizes[: len(matrices)])
        self.weights, self.average, self.best, self.momentum = (team.buffer(count, device) for _ in range(4))
        self.squares = team.buffer(count - in_matrices, device)  # AdamW's, so the matrices have none
        if team.rank == 0:
            torch.cat([weight.detach().flatten() for weight in self.parameters.values()], out=self.weights)
            self.average.copy_(self.weights)
        team.follow_first(self.weights, self.average)
        self.use(self.weights)
        for name, grad in self._by_name(team.gradients(count, device)).items():
            self.parameters[name].grad = grad

        self.matrix_parts, start = [], 0
        for shape, group in by_shape.items():
            mine, size = team.part_of(len(group)), shape.numel()
            place = slice(start + mine.start * size, start + mine.stop * size)
            self.matrix_parts.append((place, (len(mine), *shape)))
            start += len(group) * size
        mine = team.part_of(len(self.squares))
        self.rest = slice(in_matrices + mine.start, in_matrices + mine.stop)
        self.rest_squares = self.squares[mine.start : mine.stop]
        self.places = [place for place, _ in self.matrix_parts] + [self.rest]

    @property
    def buffers(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in ("weights", "average", "best", "momentum", "squares")}

    def state(self) -> dict[str, Tensor]:
        """Views of all that it remembers, by weight, so that any number of workers can take them up."""
        return {
            f"{kind}/{name}": view
            for kind, buffer in self.buffers.items()
            for name, view in self._by_name(buffer).items()
        }

    def use(self, weights: Tensor) -> None:
        """Point the model at `self.weights`, `self.average` or `self.best`."""
        for name, data in self._by_name(weights).items():
            self.parameters[name].data = data

    def keep(self, weights: Tensor) -> None:
        """As the best."""
        for place in self.places:
            self.best[place] = weights[place]
        self.team.meet()

    def step(self, number: int, rate: float, terms: float) -> None:
        """Take step `number`, from 1, at this share of the peak rate. The gradients sum `terms` terms.

        The workers must have met since they wrote their gradients.
        """
        rate *= self.recipe.learning_rate
        grads = self.team.add_gradients(self.places)
        squares = torch.stack([torch.dot(grads[place], grads[place]) for place in self.places]).sum()
        # Clipped to length 1, so that one odd batch cannot swamp the momentum.
        divisor = self.team.add_parts(squares).sqrt().clamp(min=terms)
        for place, shape in self.matrix_parts:
            matrices = (x[place].view(shape) for x in (self.weights, grads, self.momentum))
            grads[place].div_(divisor)
            self._muon(rate, *matrices)
        self._adamw(number, rate, grads[self.rest], divisor)
        stride = 1 if number <= 32 else 4  # by then the average is long enough to do with every fourth
        if number % stride == 0:
            for place in self.places:
                self.average[place].lerp_(self.weights[place], stride / (stride + AVERAGE_OVER * number))
        self.team.clear_gradients(self.places)
        self.team.meet()

    def _by_name(self, buffer: Tensor) -> dict[str, Tensor]:
        """The last weights' places in it, as far back as it reaches."""
        views, end = {}, len(buffer)
        for name, weight in reversed(self.parameters.items()):
            if end > 0:
                views[name], end = buffer[end - weight.numel() : end].view_as(weight), end - weight.numel()
        return views

    def _muon(self, rate: float, weights: Tensor, grads: Tensor, momentum: Tensor) -> None:
        momentum.lerp_(grads, 1 - MOMENTUM)
        update = orthogonalise(grads.lerp_(momentum, MOMENTUM).to(self.dtype))
        weights.mul_(1 - rate * self.recipe.weight_decay)
        weights.sub_(update, alpha=rate * ADAM_STEP_SIZE * max(weights.shape[1:]) ** 0.5)

    def _adamw(self, number: int, rate: float, grads: Tensor, divisor: Tensor) -> None:
        # The function, since making a torch.optim optimiser imports the compiler: a second and 100 MB.
        adamw(
            [self.weights[self.rest]],
            [grads],
            [self.momentum[self.rest]],
            [self.rest_squares],
            [],
            [grads.new_full((), number - 1)],
            fused=True,
            grad_scale=divisor,
            amsgrad=False,
            beta1=0.9,
            beta2=0.98,
            lr=rate,
            weight_decay=self.recipe.weight_decay,
            eps=1e-8,
            maximize=False,
        )
