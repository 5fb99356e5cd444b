"""Taking the padding out of a batch before a stack of layers, and putting zeros back after it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from padless.model.layouts import MaskOrLayout, PackedLayout
from padless.model.packing import ROUND_TOKENS_TO, offsets_of
from padless.model.settings import EncoderSettings
from padless.torch.fast.eager import has_only_our_parts, is_eager_on_cpu
from padless.torch.masks import check_padding_mask, marks_padding

# Packing pays from this share of padding on, if that many tokens times the width squared are this much.
LEAST_PADDING, LEAST_SAVED = 0.1, 2**20


@dataclass
class Unpadded:
    """A stack's inputs with no padding. If they had none, they are as they came, and need no layout."""

    x: Tensor
    memory: Tensor | None
    layout: PackedLayout | None = None
    memory_layout: PackedLayout | None = None
    real: np.ndarray | None = None  # x's mask

    def unpack(self, y: Tensor) -> Tensor:
        if self.real is None:
            return y
        cells = torch.from_numpy(np.flatnonzero(self.real))
        grid = y.new_zeros(self.real.size, y.shape[1]).index_copy_(0, cells, y[: len(cells)])
        return grid.view(*self.real.shape, -1)


def pack(
    stack: nn.Module,
    settings: EncoderSettings,
    x: Tensor,
    mask: MaskOrLayout[Tensor],
    memory: Tensor | None = None,
    memory_mask: MaskOrLayout[Tensor] = None,
) -> Unpadded | None:
    """None where it would not pay, or where the difference could be seen."""
    sides = [(x, mask)] if memory is None else [(x, mask), (memory, memory_mask)]
    if not any(marks_padding(side[1]) for side in sides) or not all(_can_pack(*side, x) for side in sides):
        return None
    if x.numel() * settings.d_model < LEAST_SAVED:
        return None
    reals = [_real_tokens(*side) for side in sides]
    size = sum(real.size for real in reals)
    padding = size - sum(map(np.count_nonzero, reals))
    pays = padding >= LEAST_PADDING * size and padding * settings.d_model**2 >= LEAST_SAVED
    if (padding and not pays) or not has_only_our_parts(stack):
        return None
    if not padding:
        return Unpadded(x, memory)
    if not all(real.any() for real in reals) or (settings.rotary and _has_holes(reals[0])):
        return None

    offsets = offsets_of(reals[0].sum(1))
    unpadded = Unpadded(_real_rows(x, reals[0]), None, PackedLayout(offsets, offsets), real=reals[0])
    if memory is not None:
        unpadded.memory = _real_rows(memory, reals[1])
        unpadded.memory_layout = PackedLayout(offsets, offsets_of(reals[1].sum(1)))
    return unpadded


def _can_pack(x: Tensor, mask: MaskOrLayout[Tensor], queries: Tensor) -> bool:
    if not (is_eager_on_cpu(x) and x.ndim == 3 and len(x) == len(queries)):
        return False
    return mask is None or (marks_padding(mask) and is_eager_on_cpu(mask))


def _real_tokens(x: Tensor, mask: MaskOrLayout[Tensor]) -> np.ndarray:
    if not marks_padding(mask):
        return np.ones(x.shape[:2], bool)
    check_padding_mask(x, mask)
    return np.broadcast_to(mask.numpy(), x.shape[:2])


def _has_holes(real: np.ndarray) -> bool:
    """Rotary positions count tokens, so closing a hole would bring those on its two sides closer."""
    runs = real[:, 0] + (real[:, 1:] > real[:, :-1]).sum(1)
    return bool((runs > 1).any())


def _real_rows(x: Tensor, real: np.ndarray) -> Tensor:
    """(tokens, width), with some of them again as filler."""
    cells = np.flatnonzero(real)
    filled = np.resize(cells, len(cells) + -len(cells) % ROUND_TOKENS_TO)
    return x.flatten(0, 1).index_select(0, torch.from_numpy(filled))
