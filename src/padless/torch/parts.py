"""The small modules that layers are made of. Fast paths swap these and leave the wiring alone."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from padless.errors import PadlessError
from padless.model.checks import check_width
from padless.model.layouts import Layout, PackedLayout, PaddedLayout
from padless.model.positions import sinusoids
from padless.model.settings import TextEncoderSettings
from padless.torch import fast
from padless.torch.ops import TorchOps, to_device

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "gelu": F.gelu,
    "silu": F.silu,
    "tanh": F.tanh,
}


def sinusoidal_positions(length: int, d_model: int) -> Tensor:
    """The paper's position table, (length, d_model)."""
    return Sinusoids(d_model)(torch.arange(length))


class Linear(nn.Linear):
    """A linear map with its activation."""

    def __init__(self, inputs: int, outputs: int, activation: str | None = None) -> None:
        super().__init__(inputs, outputs)
        self.activation = activation

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        check_width(x, self.in_features)
        y = fast.linear(x, self.weight, self.bias)
        return y if self.activation is None else ACTIVATIONS[self.activation](y)


class Add(nn.Module):
    """Adds a sublayer's output, after dropout, to the residual stream."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.p = rate

    def forward(self, x: Tensor, update: Tensor) -> Tensor:
        return fast.add_dropped(x, update, self.p) if self.training and self.p else x + update


class Norm(nn.LayerNorm):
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

    def forward(self, ids: Tensor) -> Tensor:
        if ids.dtype not in (torch.int32, torch.int64):
            raise PadlessError(f"ids, positions and types must be int64 or int32, not {ids.dtype}")
        try:
            return super().forward(ids)
        except IndexError:
            found = f"numbers from {int(ids.min())} to {int(ids.max())}"
            raise PadlessError(f"got {found} for a table of {self.num_embeddings} rows") from None

    def scores(self, x: Tensor) -> Tensor:
        return fast.linear(x, self.weight, self.bias)

    def loss(self, x: Tensor, labels: Tensor, padding_id: int, smoothing: float) -> Tensor:
        """Cross-entropy with label smoothing, summed over the labels that are not padding."""
        scores = self.scores(x).float()
        return F.cross_entropy(
            scores, labels.long(), ignore_index=padding_id, reduction="sum", label_smoothing=smoothing
        )

    def best(self, x: Tensor, count: int, banned: Tensor, normalise: bool) -> tuple[Tensor, Tensor]:
        """Each row's `count` best logits but the banned, or their log-probabilities; and their ids."""
        scores = self.scores(x).float()
        found = (
            (scores.log_softmax(-1) if normalise else scores).index_fill(-1, banned, -torch.inf).topk(count)
        )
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
    """One vector for each text, from its real tokens. A text with none gets zeros."""

    def __init__(self, settings: TextEncoderSettings) -> None:
        super().__init__()
        self.pooling, self.unit_length = settings.pooling, settings.unit_length

    def forward(self, x: Tensor, *, layout: Layout) -> Tensor:
        if isinstance(layout, PaddedLayout) and layout.mask is not None:
            pooled = self._padded(x, layout.mask[..., None])
        elif isinstance(layout, PackedLayout):
            pooled = self._packed(x, layout.query_offsets)
        else:
            raise layout.refused_by("PyTorch")
        return F.normalize(pooled, dim=-1) if self.unit_length else pooled

    def _padded(self, x: Tensor, real: Tensor) -> Tensor:
        if self.pooling == "max":
            return x.masked_fill(~real, torch.finfo(x.dtype).min).amax(1) * real.any(1)
        if self.pooling == "first":
            real = real & (real.cumsum(1) == 1)
        return (x * real).sum(1) / real.sum(1).clamp(min=1)

    def _packed(self, x: Tensor, offsets: np.ndarray) -> Tensor:
        if self.pooling == "first":
            return x[to_device(offsets[:-1], x.device)]
        texts = len(offsets) - 1
        real = x[: offsets[-1]].float()
        owners = to_device(np.repeat(np.arange(texts), np.diff(offsets)), x.device)[:, None].expand_as(real)
        reduction = "amax" if self.pooling == "max" else "mean"
        pooled = real.new_zeros(texts, x.shape[1]).scatter_reduce(
            0, owners, real, reduction, include_self=False
        )
        return pooled.to(x.dtype)


class Flatten(nn.Module):
    """Each sequence's tokens side by side, from a padded or a packed batch of equal lengths."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(-1, self.width)
