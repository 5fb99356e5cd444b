"""Self attention on a few tokens, where calling five parts would take as long as their arithmetic."""

from typing import Any

from torch import Tensor

from padless.torch.functional import scaled_dot_product_attention
from padless.torch.shortcuts import is_eager_on_cpu, is_untouched, linear

MOST_VALUES = 2**14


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
    rows, in_heads = x.flatten(0, 1), (*x.shape[:2], layer.settings.num_heads, -1)
    query, key, value = (
        linear(rows, part.weight, part.bias).view(in_heads).transpose(1, 2)
        for part in (layer.query, layer.key, layer.value)
    )
    mixed = scaled_dot_product_attention(query, key, value, mask, causal=causal)
    return linear(mixed.transpose(1, 2).reshape_as(rows), layer.out.weight, layer.out.bias).view_as(x)
