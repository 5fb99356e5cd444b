"""The small modules that layers are made of. Fast paths swap these and leave the wiring alone."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from padless.core.checks import check_width
from padless.core.packing import Packing
from padless.core.positions import sinusoids
from padless.core.settings import TextEncoderSettings
from padless.torch.module import Module
from padless.torch.ops import TorchOps, to_device
from padless.torch.shortcuts import add_dropped, linear

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "gelu": F.gelu,
    "silu": F.silu,
    "tanh": F.tanh,
}


class Linear(Module, nn.Linear):
    """A linear map with its activation."""

    def __init__(self, inputs: int, outputs: int, activation: str | None = None) -> None:
        super().__init__(inputs, outputs)
        self.activation = activation

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        try:
            y = linear(x, self.weight, self.bias)
        except RuntimeError:
            check_width(x, self.in_features)
            raise
        return y if self.activation is None else ACTIVATIONS[self.activation](y)


class Add(nn.Module):
    """Adds a sublayer's output, after dropout, to the residual stream."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.p = rate

    def forward(self, x: Tensor, update: Tensor) -> Tensor:
        return add_dropped(x, update, self.p) if self.training and self.p else x + update


class Norm(Module, nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        check_width(x, self.normalized_shape[0])
        return torch.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class Table(nn.Embedding):
    """A vector for each id. The same rows score which id comes next."""

    bias: Tensor | None

    def __init__(self, rows: int, width: int) -> None:
        super().__init__(rows, width)
        self.register_buffer("bias", None)

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=self.embedding_dim**-0.5)

    def scores(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)

    def loss(self, x: Tensor, labels: Tensor, padding_id: int, smoothing: float) -> Tensor:
        """Cross-entropy with label smoothing, summed over the labels that are not padding."""
        scores = self.scores(x).float()
        return F.cross_entropy(
            scores, labels.long(), ignore_index=padding_id, reduction="sum", label_smoothing=smoothing
        )

    def best(self, x: Tensor, count: int, banned: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probabilities and ids of each row's `count` likeliest ids but the banned, best first."""
        found = self.scores(x).float().log_softmax(-1).index_fill(-1, banned, -torch.inf).topk(count)
        return found.values, found.indices


class Sinusoids(nn.Module):
    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.d_model = d_model
        # Empty, but it follows `.to()`, which tells the dtype to answer in.
        self.like = nn.Buffer(torch.empty(0), persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        return sinusoids(TorchOps(positions.device), positions.float(), self.d_model).to(self.like.dtype)


class Pool(nn.Module):
    """One vector for each text, from its real tokens."""

    def __init__(self, settings: TextEncoderSettings) -> None:
        super().__init__()
        self.pooling, self.unit_length = settings.pooling, settings.unit_length

    def forward(self, x: Tensor, *, mask: Tensor | Packing) -> Tensor:
        if isinstance(mask, Packing):
            offsets = to_device(mask.query_offsets, x.device)
            if self.pooling == "first":
                pooled = x[offsets[:-1]]
            else:
                real = x[: mask.query_offsets[-1]].float()
                # Checking the offsets would wait for the GPU.
                pooled = torch.segment_reduce(real, self.pooling, offsets=offsets, unsafe=True).to(x.dtype)
        elif self.pooling == "first":
            pooled = x[:, 0]
        elif self.pooling == "max":
            pooled = x.masked_fill(~mask[..., None], torch.finfo(x.dtype).min).amax(1)
        else:
            pooled = (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
        return F.normalize(pooled, dim=-1) if self.unit_length else pooled


class Flatten(nn.Module):
    """Each sequence's tokens side by side, from a padded or a packed batch of equal lengths."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(-1, self.width)
