"""The residual sum, put off so that the next norm can work it out in the same pass as its own work."""

from dataclasses import dataclass
from typing import Generic

from padless.model.ops import T


@dataclass(slots=True)
class Sum(Generic[T]):
    """`x + dropout(update)`."""

    x: T
    update: T
    rate: float = 0.0
    value: T | None = None  # set by that norm


def add(x: T | Sum[T], update: T, rate: float = 0.0) -> Sum[T]:
    if not isinstance(x, Sum):
        return Sum(x, update, rate)
    assert x.value is not None  # a norm has seen it, on the way to the update
    return Sum(x.value, update, rate)
