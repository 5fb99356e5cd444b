"""Self attention on a few tokens, where calling five parts would take as long as their arithmetic."""

from typing import Any

import torch
from torch import Tensor

from padless.torch.functional import scaled_dot_product_attention
from padless.torch.shortcuts import is_eager_on_cpu, is_untouched, linear

MOST_VALUES = 2**14
WIDEST_JOINED = 128  # copying wider weights side by side takes longer than one product saves


def is_short(layer: Any, x: Any, mask: Any) -> bool:
    settings = layer.settings
    return (
        (mask is None or type(mask) is Tensor)
        and is_eager_on_cpu(x)
        and x.ndim == 3
        and 0 < x.numel() <= MOST_VALUES
        and x.shape[2] == settings.d_model
        and not (settings.rotary or settings.dropout)
        and all(map(is_untouched, layer._modules.values()))
    )


def attend_to_itself(layer: Any, x: Tensor, mask: Any, causal: bool) -> Tensor:
    """What `wiring.attention` gives. Its products are on two axes, which spares each of them two reshapes."""
    (batch, length, width), rows, parts = x.shape, x.flatten(0, 1), (layer.query, layer.key, layer.value)
    in_heads = layer.settings.num_heads, -1
    if width <= WIDEST_JOINED and not torch.is_grad_enabled():
        joined = linear(
            rows, torch.cat([one.weight for one in parts]), torch.cat([one.bias for one in parts])
        )
        heads = joined.view(batch, length, 3, *in_heads).permute(2, 0, 3, 1, 4).unbind()
    else:
        each = (linear(rows, one.weight, one.bias) for one in parts)
        heads = tuple(one.view(batch, length, *in_heads).transpose(1, 2) for one in each)
    mixed = scaled_dot_product_attention(heads[0], heads[1], heads[2], mask, causal=causal)
    return linear(mixed.transpose(1, 2).reshape_as(rows), layer.out.weight, layer.out.bias).view_as(x)
