"""Checks of a layer's inputs. A size is None where a traced graph does not know it yet."""

from collections.abc import Sequence
from typing import Any

from padless.core.errors import PadlessError
from padless.core.ops import Tensor


def check_width(x: Tensor, width: int) -> None:
    if x.shape[-1] is not None and x.shape[-1] != width:
        raise PadlessError(f"expected inputs of width {width}, got shape {tuple(x.shape)}")


def check_length(length: Any, max_length: int | None) -> None:
    if length is not None and max_length is not None and length > max_length:
        raise PadlessError(f"the input has {length} tokens, but max_length is {max_length}")


def check_mask(mask: Tensor, is_boolean: bool, batch: Any, queries: Any, keys: Any) -> None:
    if not is_boolean:
        raise PadlessError(f"a mask must be boolean, with True for what may be attended to, not {mask.dtype}")
    wanted = (batch, keys) if len(mask.shape) == 2 else (batch, queries, keys)
    if not _fits(mask.shape, wanted):
        raise PadlessError(
            f"a mask must be (batch, keys) = {batch, keys} or (batch or 1, queries, keys) = "
            f"{batch, queries, keys}, not {tuple(mask.shape)}"
        )


def _fits(shape: Sequence[Any], wanted: Sequence[Any]) -> bool:
    for axis, (size, want) in enumerate(zip(shape, wanted, strict=False)):
        if size is not None and want is not None and size != want and (axis or size != 1):
            return False
    return len(shape) == len(wanted)
