"""Putting stand-ins in the place of a model's parts, from outside."""

from collections.abc import Callable
from functools import cache
from typing import Any

from torch import nn


def swap_parts(module: nn.Module, stand_in: Callable[[nn.Module], Any]) -> Any:
    """A twin that runs the module's own methods on `stand_in(part)`, wherever that is not None.

    The module is left as it is. The twin's layers are plain objects: a decoding step makes dozens of calls,
    and `nn.Module` adds microseconds to each.
    """
    if (replacement := stand_in(module)) is not None:
        return replacement
    children = {name: swap_parts(child, stand_in) for name, child in module.named_children()}
    if not children:
        return module
    if isinstance(module, nn.ModuleList):
        return list(children.values())
    twin = _plain_class(type(module))()  # type: ignore[arg-type]
    vars(twin).update({name: value for name, value in vars(module).items() if name[0] != "_"}, **children)
    return twin


@cache
def _plain_class(kind: Any) -> type:
    methods = {name: value for name, value in vars(kind).items() if not name.startswith("__")}
    return type(kind.__name__, (), methods | {"__call__": kind.forward})
