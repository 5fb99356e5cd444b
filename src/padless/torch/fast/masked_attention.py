"""Attention with a mask on a CPU, without the copies that the plain way makes to be safe everywhere."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from padless.torch.fast.eager import is_eager_on_cpu
from padless.torch.masks import marks_padding, visible_keys

LONGEST_SQUARE_MASK = 512


def attend_on_cpu(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, causal: bool, dropout: float
) -> Tensor | None:
    """None where the plain way must be taken: on other devices, or if a hidden key or value is not finite."""
    if not is_eager_on_cpu(query):
        return None
    if causal and marks_padding(mask) and query.shape[-2] == key.shape[-2] > LONGEST_SQUARE_MASK:
        mixed = _causal_with_hidden_keys(query, key, value, mask, dropout)
    else:
        visible = visible_keys(query, key, mask, causal)
        mixed = F.scaled_dot_product_attention(query, key, value, visible, dropout)
    return mixed if math.isfinite(mixed.detach().sum()) else None


def _causal_with_hidden_keys(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float
) -> Tensor:
    """With no (queries, keys) mask in memory: one more column sinks the scores of the hidden keys."""
    visible = visible_keys(query, key, mask, causal=False)
    shown = visible.mT.expand(*key.shape[:-1], 1)
    key = F.pad(key, (0, 1)).where(
        shown, F.pad(key.new_full((1,), torch.finfo(key.dtype).min / 2), (key.shape[-1], 0))
    )
    query_and_one, value = F.pad(query, (0, 1), value=1), F.pad(value, (0, 1))
    mixed = F.scaled_dot_product_attention(
        query_and_one, key, value, dropout_p=dropout, is_causal=True, scale=query.shape[-1] ** -0.5
    )
    has_key = visible.cumsum(-1).mT > 0
    return mixed[..., :-1] * has_key
