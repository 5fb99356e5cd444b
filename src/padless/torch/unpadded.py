"""A stack of layers on a padded batch, with no work spent on the padding, which comes out as zeros."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from padless.core.checks import check_mask
from padless.core.packing import ROUND_TOKENS_TO, Packing, offsets_of
from padless.torch.shortcuts import is_eager_on_cpu, is_untouched

# Packing pays from this share of padding on, if that many tokens times the width squared are this much.
LEAST_PADDING, LEAST_SAVED = 0.1, 2**20


def skip_padding(stack: Any, *inputs: tuple[Any, Any]) -> Tensor:
    """`stack._run(*tensors, *masks)`, for inputs that are each a tensor and its mask, the queries first."""
    tensors, masks = zip(*inputs, strict=True)
    x, mask = inputs[0]
    if not any(map(_marks_padding, masks)):
        return stack._run(*tensors, *masks)
    if all(_can_pack(*one, x) for one in inputs) and x.numel() * x.shape[-1] >= LEAST_SAVED:
        reals = [_real(*one) for one in inputs if one[0] is not None]
        size = sum(real.size for real in reals)
        padding = size - sum(map(np.count_nonzero, reals))
        if not padding:
            return stack._run(*tensors, *[None] * len(masks))
        # Rotary positions count tokens, so a hole would bring those on its two sides closer.
        has_holes = stack.settings.rotary and (reals[0][:, 1:] > reals[0][:, :-1]).any()
        pays = padding >= LEAST_PADDING * size and padding * x.shape[-1] ** 2 >= LEAST_SAVED
        parts = (part for layer in stack.layers for part in layer.modules())
        if pays and not has_holes and all(real.any() for real in reals) and all(map(is_untouched, parts)):
            return _packed(stack._run, tensors, reals)
    y = stack._run(*tensors, *masks)
    return y.where(mask[..., None], 0) if _marks_padding(mask) else y


def _marks_padding(mask: Any) -> bool:
    return isinstance(mask, Tensor) and mask.ndim == 2


def _can_pack(x: Any, mask: Any, queries: Tensor) -> bool:
    if not isinstance(x, Tensor):
        return x is None
    fits = is_eager_on_cpu(x) and x.ndim == 3 and len(x) == len(queries)
    return fits and (mask is None or (_marks_padding(mask) and is_eager_on_cpu(mask)))


def _real(x: Tensor, mask: Tensor | None) -> np.ndarray:
    if mask is None:
        return np.ones(x.shape[:2], bool)
    check_mask(mask, mask.dtype == torch.bool, len(x), None, x.shape[1])
    return np.broadcast_to(mask.numpy(), x.shape[:2])


def _packed(run: Callable[..., Tensor], tensors: tuple[Any, ...], reals: list[np.ndarray]) -> Tensor:
    offsets, cells = [offsets_of(real.sum(1)) for real in reals], [np.flatnonzero(real) for real in reals]
    packed: list[Any] = [None] * len(tensors)
    packings: list[Any] = [None] * len(tensors)
    for n, chosen in enumerate(cells):
        filled = np.resize(chosen, len(chosen) + -len(chosen) % ROUND_TOKENS_TO)
        packed[n] = tensors[n].flatten(0, 1).index_select(0, torch.from_numpy(filled))
        packings[n] = Packing(offsets[0], offsets[n])
    y = run(*packed, *packings)[: len(cells[0])]
    grid = y.new_zeros(reals[0].size, y.shape[1]).index_copy_(0, torch.from_numpy(cells[0]), y)
    return grid.view(*reals[0].shape, -1)
