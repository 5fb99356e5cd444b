"""A mask is boolean, and True means "may be attended to".

With two axes it is (batch, keys), and marks padding. With three it is (batch or 1, queries, keys).
"""

from typing import TypeGuard

import torch
from torch import Tensor

from padless.errors import PadlessError
from padless.model.checks import check_batched, check_mask


def marks_padding(mask: object) -> TypeGuard[Tensor]:
    return isinstance(mask, Tensor) and mask.ndim == 2


def check_padding_mask(x: Tensor, mask: Tensor) -> None:
    check_batched(x)
    check_mask(mask, mask.dtype == torch.bool, x.shape[0], x.shape[1], x.shape[1])


def zero_padding(x: Tensor, mask: object) -> Tensor:
    if not marks_padding(mask):
        return x
    check_padding_mask(x, mask)
    return x.where(mask[..., None], 0)


def visible_keys(query: Tensor, key: Tensor, mask: Tensor, causal: bool) -> Tensor:
    """The mask and the causal rule as one tensor that broadcasts against the scores."""
    if not isinstance(mask, Tensor):
        raise PadlessError(f"a mask must be a boolean tensor, not a {type(mask).__name__}")
    check_mask(mask, mask.dtype == torch.bool, query.shape[0], query.shape[-2], key.shape[-2])
    while mask.ndim < query.ndim:
        mask = mask.unsqueeze(1)
    return mask & earlier_keys(query, key) if causal else mask


def earlier_keys(query: Tensor, key: Tensor) -> Tensor:
    """(queries, keys): the causal rule."""
    return torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool, device=query.device).tril()
