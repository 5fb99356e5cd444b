"""A decoding step whose cache is plain tensors, in and out, as an exported graph needs."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from padless.core import wiring
from padless.core.heads import rotate_heads
from padless.core.settings import AttentionSettings
from padless.torch.attend import Attend
from padless.torch.ops import TorchOps
from padless.torch.swap import swap_parts
from padless.torch.transformer import Transformer


@dataclass
class Held:
    """In place of a mask: each layer in turn takes its keys and values from here, and notes its new ones."""

    cache: Tensor  # (batch, layers, 2, tokens, width)
    mask: Tensor | None = None
    positions: Tensor | None = None  # of the new token
    added: list[Tensor] = field(default_factory=list)
    layer: int = 0


class AttendToHeld:
    """Stands in for `Attend`."""

    def __init__(self, settings: AttentionSettings) -> None:
        self.settings, self.plain = settings, Attend(replace(settings, rotary=False)).eval()

    def __call__(self, query: Tensor, key: Any, value: Any, *, mask: Held, causal: bool) -> Tensor:
        """Cross attention brings no keys. The newest token may see all others, so `causal` asks nothing."""
        held = mask.cache[:, mask.layer]
        mask.layer += 1
        if key is not None:
            if self.settings.rotary:
                ops, heads = TorchOps(query.device), self.settings.num_heads
                query, key = (rotate_heads(ops, x, mask.positions, heads) for x in (query, key))
            mask.added.append(torch.stack([key, value], 1))
            held = torch.cat([held, mask.added[-1]], 2)
        return self.plain(query, held[:, 0], held[:, 1], mask=mask.mask, causal=False)


def encode_for_steps(model: Transformer, source: Tensor) -> tuple[Tensor, Tensor]:
    """The cache of every layer's cross attention, and the source's mask."""
    mask = model.embedding.compute_mask(source)
    memory = wiring.encode(model, source, mask)
    crosses: list[Any] = [layer.cross_attention for layer in model.decoder.layers]
    return torch.stack([torch.stack([one.key(memory), one.value(memory)], 1) for one in crosses], 1), mask


def step(
    model: Transformer, newest: Tensor, past: Tensor, memory: Tensor, memory_mask: Tensor
) -> tuple[Tensor, Tensor]:
    """Logits for what follows each row's newest id, and the past with that token added."""
    twin = swap_parts(model, _stand_in)
    positions = torch.full((1,), past.shape[-2], device=past.device)
    own, cross = Held(past, positions=positions.float()), Held(memory, memory_mask)
    decoded = wiring.decode(twin, newest[:, None], wiring.CACHED, own, cross, positions)
    return wiring.output_table(model).scores(decoded[:, 0]), torch.cat([past, torch.stack(own.added, 1)], 3)


def _stand_in(part: nn.Module) -> AttendToHeld | None:
    return AttendToHeld(part.settings) if isinstance(part, Attend) else None
