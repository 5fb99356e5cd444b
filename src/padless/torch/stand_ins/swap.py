"""Putting stand-ins in the place of a model's parts, from outside."""

import copy
from collections.abc import Callable
from typing import TypeVar

from torch import nn

Model = TypeVar("Model", bound=nn.Module)


def swap_parts(model: Model, stand_in: Callable[[nn.Module], object | None]) -> Model:
    """A twin that calls `stand_in(part)` in place of each part for which that is not None.

    It shares the model's weights and its other parts. The model is left as it is.
    """
    twin = copy.copy(model)
    for name, part in model.named_children():
        has_parts = next(part.children(), None) is not None
        replacement = stand_in(part) or (swap_parts(part, stand_in) if has_parts else part)
        twin._modules = twin._modules | {name: replacement}  # type: ignore[assignment]
        vars(twin)[name] = replacement  # where Python finds it faster than nn.Module would
    return twin
