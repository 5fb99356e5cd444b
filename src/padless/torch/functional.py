"""The arithmetic of attention and positions, as functions.

A mask is boolean, and True means "may be attended to". With two axes it is (batch, keys); with three,
(batch or 1, queries, keys).
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from padless.core.checks import check_mask
from padless.core.positions import sinusoids
from padless.torch.ops import TorchOps
from padless.torch.shortcuts import is_eager_on_cpu

LONGEST_SQUARE_MASK = 512


def attention_weights(
    query: Tensor, key: Tensor, mask: Tensor | None = None, *, causal: bool = False
) -> Tensor:
    """softmax(Q Kᵀ / √d): (batch, [heads,] queries, keys). A query with no key to see gets zeros."""
    scores = (query * query.shape[-1] ** -0.5) @ key.transpose(-1, -2)
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    visible = _visible(query, key, mask, causal)
    if visible is None:
        return scores.softmax(-1).to(query.dtype)
    weights = scores.masked_fill(~visible, torch.finfo(scores.dtype).min).softmax(-1)
    return (weights * visible).to(query.dtype)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    causal: bool = False,
    dropout: float = 0.0,
) -> Tensor:
    """`attention_weights(query, key, mask) @ value` for (batch, [heads,] length, width) tensors.

    PyTorch's fused call does the sum without keeping the weights, so memory grows only with length.
    """
    if mask is None:
        return F.scaled_dot_product_attention(query, key, value, dropout_p=dropout, is_causal=causal)
    on_cpu = is_eager_on_cpu(query)
    if causal and mask.ndim == 2 and on_cpu and query.shape[-2] == key.shape[-2] > LONGEST_SQUARE_MASK:
        return _causal_with_hidden_keys(query, key, value, mask, dropout)
    visible = _visible(query, key, mask, causal)
    assert visible is not None
    if on_cpu:
        return F.scaled_dot_product_attention(query, key, value, visible, dropout)
    # Other back ends disagree on a query with no key, so it sees them all and its result is zeroed.
    has_key = visible.any(-1, keepdim=True)
    return F.scaled_dot_product_attention(query, key, value, visible | ~has_key, dropout) * has_key


def sinusoidal_positions(length: int, d_model: int) -> Tensor:
    """The paper's position table, (length, d_model)."""
    positions = torch.arange(length, dtype=torch.float32)
    return sinusoids(TorchOps(positions.device), positions, d_model)


def _causal_with_hidden_keys(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float
) -> Tensor:
    """With no (queries, keys) mask in memory: one more column sinks the scores of the hidden keys."""
    visible = _visible(query, key, mask, False)
    assert visible is not None
    shown = visible.mT.expand(*key.shape[:-1], 1)
    key = torch.cat([key, key.new_zeros(()).where(shown, torch.finfo(key.dtype).min / 2)], -1)
    wider = F.pad(query, (0, 1), value=1), key, F.pad(value, (0, 1))
    mixed = F.scaled_dot_product_attention(*wider, None, dropout, True, scale=query.shape[-1] ** -0.5)
    return mixed[..., :-1] * (visible.cumsum(-1).mT > 0)


def _visible(query: Tensor, key: Tensor, mask: Tensor | None, causal: bool) -> Tensor | None:
    """The mask and the causal rule as one tensor that broadcasts against the scores."""
    queries, keys = query.shape[-2], key.shape[-2]
    if mask is not None:
        check_mask(mask, mask.dtype == torch.bool, query.shape[0], queries, keys)
        while mask.ndim < query.ndim:
            mask = mask.unsqueeze(1)
    if causal:
        earlier = torch.ones(queries, keys, dtype=torch.bool, device=query.device).tril()
        return earlier if mask is None else mask & earlier
    return mask
