"""Checks of a layer's inputs. A size is None where a traced graph does not know it yet."""

from collections.abc import Sequence

from padless.errors import PadlessError
from padless.model.ops import Array


def check_width(x: Array, width: int) -> None:
    if x.shape[-1] is not None and x.shape[-1] != width:
        raise PadlessError(f"expected inputs of width {width}, got shape {tuple(x.shape)}")


def check_batched(x: Array) -> None:
    if len(x.shape) != 3:
        raise PadlessError(f"expected inputs of shape (batch, length, width), got {tuple(x.shape)}")


def check_length(length: int | None, max_length: int | None) -> None:
    if length is not None and max_length is not None and length > max_length:
        raise PadlessError(f"the input has {length} tokens, but max_length is {max_length}")


def check_for_each_id(ids: Array, **others: Array | None) -> None:
    """Positions and token types have the shape of the ids, or one that broadcasts to it."""
    for name, other in others.items():
        if other is None:
            continue
        if not hasattr(other, "shape"):
            raise PadlessError(f"{name} must be a tensor with a number for each id, not {other!r:.40}")
        sizes = zip(reversed(tuple(other.shape)), reversed(tuple(ids.shape)), strict=False)
        if not all(_fits(size, wanted) or _fits(1, size) or _fits(1, wanted) for size, wanted in sizes):
            raise PadlessError(f"{name} has shape {tuple(other.shape)}, but the ids have {tuple(ids.shape)}")


def check_mask(
    mask: Array, is_boolean: bool, batch: int | None, queries: int | None, keys: int | None
) -> None:
    if not is_boolean:
        raise PadlessError(f"a mask must be boolean, with True for what may be attended to, not {mask.dtype}")
    wanted: Sequence[int | None] = (keys,) if len(mask.shape) == 2 else (queries, keys)
    if not (
        len(mask.shape) == 1 + len(wanted)
        and (_fits(mask.shape[0], batch) or _fits(mask.shape[0], 1))
        and all(_fits(mask.shape[1 + axis], size) for axis, size in enumerate(wanted))
    ):
        raise PadlessError(
            f"a mask must be (batch, keys) = {batch, keys} or (batch or 1, queries, keys) = "
            f"{batch, queries, keys}, not {tuple(mask.shape)}"
        )


def _fits(size: int | None, wanted: int | None) -> bool:
    return size is None or wanted is None or size == wanted
