"""A decoding step whose cache is plain tensors, in and out, as an exported graph needs."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn

from padless.model import wiring
from padless.model.attention import AttentionDescription
from padless.model.heads import rotate_heads
from padless.model.layouts import Layout, PaddedLayout
from padless.torch.attention import Attend
from padless.torch.ops import TorchOps
from padless.torch.stand_ins.swap import swap_parts
from padless.torch.transformer import Transformer


@dataclass
class TensorCacheLayout(Layout):
    """Each layer in turn takes its keys and values from the cache, and notes its new ones."""

    cache: Tensor  # (batch, layers, 2, tokens, width)
    mask: Tensor | None = None
    positions: Tensor | None = None  # of the new token
    holds_keys: bool = False
    added: list[Tensor] = field(default_factory=list)
    layer: int = 0


class AttendToTensorCache:
    """Stands in for `Attend`."""

    def __init__(self, description: AttentionDescription) -> None:
        description.require("the export", implements=("dropout", "rotary"))
        self.description, self.plain = description, Attend(replace(description, rotary=False)).eval()

    def __call__(
        self,
        query: Tensor,
        key: Tensor | None,
        value: Tensor | None,
        *,
        layout: TensorCacheLayout,
        causal: bool,
    ) -> Tensor:
        """The newest token may see all others, so `causal` asks nothing."""
        held = layout.cache[:, layout.layer]
        layout.layer += 1
        if key is not None and value is not None:
            if self.description.rotary:
                assert layout.positions is not None
                ops, heads = TorchOps(query.device), self.description.num_heads
                query = rotate_heads(ops, query, layout.positions, heads)
                key = rotate_heads(ops, key, layout.positions, heads)
            layout.added.append(torch.stack([key, value], 1))
            held = torch.cat([held, layout.added[-1]], 2)
        return self.plain(query, held[:, 0], held[:, 1], layout=PaddedLayout(layout.mask), causal=False)


def encode_for_steps(model: Transformer, source: Tensor) -> tuple[Tensor, Tensor]:
    """The cache of every layer's cross attention, and the source's mask."""
    mask = model.embedding.compute_mask(source)
    memory = wiring.encode(model, source, mask)
    crosses = [layer.cross_attention for layer in model.decoder.layers if layer.cross_attention]
    return torch.stack([torch.stack([one.key(memory), one.value(memory)], 1) for one in crosses], 1), mask


def step(
    model: Transformer, newest: Tensor, past: Tensor, memory: Tensor, memory_mask: Tensor
) -> tuple[Tensor, Tensor]:
    """Logits for what follows each row's newest id, and the past with that token added."""
    twin = swap_parts(model, _stand_in)
    positions = torch.full((1,), past.shape[-2], device=past.device)
    own = TensorCacheLayout(past, positions=positions.float())
    cross = TensorCacheLayout(memory, memory_mask, holds_keys=True)
    decoded = wiring.decode(twin, newest[:, None], None, own, cross, positions)
    return model.output_table.scores(decoded[:, 0]), torch.cat([past, torch.stack(own.added, 1)], 3)


def _stand_in(part: nn.Module) -> AttendToTensorCache | None:
    return AttendToTensorCache(part.description) if isinstance(part, Attend) else None
