"""The Transformer's layers as PyTorch modules. Each declares its parts; `core.wiring` orders them.

Tensors are (batch, length, d_model). `core.settings` lists the options, and `functional` explains masks.
"""

from typing import Unpack

import numpy as np
import torch
from torch import Tensor, nn

from padless.core import settings as s
from padless.core import wiring
from padless.core.cache import Cache
from padless.core.checks import check_length, check_mask
from padless.core.wiring import Watched
from padless.torch.attend import Attend, Mask
from padless.torch.module import Module
from padless.torch.parts import Add, Linear, Norm, Sinusoids, Table
from padless.torch.short_attention import attend_to_itself, is_short
from padless.torch.unpadded import skip_padding


class TokenEmbedding(Module):
    """Ids (batch, length) to vectors: embedded, scaled by √d_model, given positions, then dropout."""

    def __init__(self, vocab_size: int, d_model: int, **options: Unpack[s.EmbeddingOptions]) -> None:
        super().__init__()
        self.settings = settings = s.EmbeddingSettings(vocab_size=vocab_size, d_model=d_model, **options)
        self.tokens = Table(vocab_size, d_model)
        self.positions: nn.Module | None = Sinusoids(d_model) if settings.positions == "sinusoidal" else None
        if settings.positions == "learned" and settings.max_length:
            self.positions = Table(settings.max_length, d_model)
        self.types = Table(settings.token_types, d_model) if settings.token_types else None
        self.norm = Norm(d_model, settings.norm_epsilon) if settings.normed else None
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, ids: Tensor, positions: Tensor | None = None, types: Tensor | None = None) -> Tensor:
        if positions is None:
            check_length(ids.shape[-1], self.settings.max_length)
            positions = torch.arange(ids.shape[-1], device=ids.device)
        return wiring.embed(self, ids, positions, types)

    def compute_mask(self, ids: Tensor) -> Tensor:
        """True for real tokens, False for padding."""
        return ids != self.settings.padding_id


class MultiHeadAttention(Module):
    """Self attention on `query` alone; cross attention with a `key`, which is also the default `value`."""

    def __init__(self, d_model: int, num_heads: int, **options: Unpack[s.AttentionOptions]) -> None:
        super().__init__()
        self.settings = s.AttentionSettings(d_model=d_model, num_heads=num_heads, **options)
        self.query = Linear(d_model, d_model)
        self.key = Linear(d_model, d_model)
        self.value = Linear(d_model, d_model)
        self.attend = Attend(self.settings)
        self.out = Linear(d_model, d_model)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        *,
        mask: Mask = None,
        causal: bool = False,
    ) -> Tensor:
        if key is None and value is None and is_short(self, query, mask):
            return attend_to_itself(self, query, mask, causal)
        return wiring.attention(self, query, key, value, mask, causal)

    def attention_weights(
        self, query: Tensor, key: Tensor | None = None, *, mask: Tensor | None = None, causal: bool = False
    ) -> Tensor:
        """(batch, heads, queries, keys)."""
        self(query, key, mask=(watched := Watched(mask)), causal=causal)
        return watched.weights[0]


class FeedForward(Module):
    """Widens each token to `d_ff`, applies the activation, and narrows it again."""

    def __init__(self, d_model: int, d_ff: int, **options: Unpack[s.FeedForwardOptions]) -> None:
        super().__init__()
        self.settings = settings = s.FeedForwardSettings(d_model=d_model, d_ff=d_ff, **options)
        self.expand = Linear(d_model, d_ff, settings.activation)
        self.gate = Linear(d_model, d_ff) if settings.gated else None
        self.contract = Linear(d_ff, d_model)

    def forward(self, x: Tensor) -> Tensor:
        return wiring.feed_forward(self, x)


class EncoderLayer(Module):
    """Self attention, then feed-forward."""

    def __init__(self, d_model: int, num_heads: int, d_ff: int, **options: Unpack[s.EncoderOptions]) -> None:
        super().__init__()
        settings = s.EncoderLayerSettings(d_model=d_model, num_heads=num_heads, d_ff=d_ff, **options)
        self.settings = settings
        self.attention = MultiHeadAttention(**settings.attention())
        self.attention_norm = _norm(settings)
        self.feed_forward = FeedForward(**settings.of(s.FeedForwardSettings))
        self.feed_forward_norm = _norm(settings)
        self.add = Add(settings.dropout)

    def forward(self, x: Tensor, mask: Mask = None) -> Tensor:
        return wiring.encoder_layer(self, x, mask)

    def attention_weights(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """(batch, heads, length, length)."""
        self(x, watched := Watched(mask))
        return watched.weights[0]


class DecoderLayer(Module):
    """Causal self attention, attention to the `memory` if there is one, then feed-forward."""

    def __init__(self, d_model: int, num_heads: int, d_ff: int, **options: Unpack[s.DecoderOptions]) -> None:
        super().__init__()
        settings = s.DecoderLayerSettings(d_model=d_model, num_heads=num_heads, d_ff=d_ff, **options)
        self.settings, cross = settings, settings.cross_attention
        self.attention = MultiHeadAttention(**settings.attention())
        self.attention_norm = _norm(settings)
        self.cross_attention = MultiHeadAttention(**settings.attention(cross=True)) if cross else None
        self.cross_attention_norm = _norm(settings) if cross else None
        self.feed_forward = FeedForward(**settings.of(s.FeedForwardSettings))
        self.feed_forward_norm = _norm(settings)
        self.add = Add(settings.dropout)

    def forward(
        self, target: Tensor, memory: Tensor | None = None, target_mask: Mask = None, memory_mask: Mask = None
    ) -> Tensor:
        return wiring.decoder_layer(self, target, memory, target_mask, memory_mask)

    def attention_weights(
        self, target: Tensor, memory: Tensor | None = None, target_mask: Mask = None, memory_mask: Mask = None
    ) -> tuple[Tensor, Tensor | None]:
        """The weights of self attention, and of cross attention if there is a memory."""
        self(target, memory, own := Watched(target_mask), cross := Watched(memory_mask))
        return own.weights[0], None if memory is None else cross.weights[0]


class Encoder(Module):
    """A stack of encoder layers, each with weights of its own. Padding comes out as zeros."""

    def __init__(
        self, num_layers: int, d_model: int, num_heads: int, d_ff: int, **options: Unpack[s.EncoderOptions]
    ) -> None:
        super().__init__()
        self.settings = settings = s.EncoderSettings(
            num_layers=num_layers, d_model=d_model, num_heads=num_heads, d_ff=d_ff, **options
        )
        self.layers = nn.ModuleList(
            EncoderLayer(d_model, num_heads, d_ff, **options) for _ in range(num_layers)
        )
        self.final_norm = _norm(settings) if settings.norm_first else None

    def forward(self, x: Tensor, mask: Mask = None) -> Tensor:
        return skip_padding(self, (x, mask))

    def _run(self, x: Tensor, mask: Mask) -> Tensor:
        return wiring.stack(self.layers, self.final_norm, x, mask=mask)

    def attention_weights(self, x: Tensor, mask: Tensor | None = None) -> list[Tensor]:
        """For each layer, (batch, heads, length, length)."""
        self(x, watched := Watched(mask))
        return watched.weights


class Decoder(Module):
    """A stack of decoder layers, always causal. With no `memory` it is a decoder-only model."""

    def __init__(
        self, num_layers: int, d_model: int, num_heads: int, d_ff: int, **options: Unpack[s.DecoderOptions]
    ) -> None:
        super().__init__()
        self.settings = settings = s.DecoderSettings(
            num_layers=num_layers, d_model=d_model, num_heads=num_heads, d_ff=d_ff, **options
        )
        self.layers = nn.ModuleList(
            DecoderLayer(d_model, num_heads, d_ff, **options) for _ in range(num_layers)
        )
        self.final_norm = _norm(settings) if settings.norm_first else None

    def forward(
        self, target: Tensor, memory: Tensor | None = None, target_mask: Mask = None, memory_mask: Mask = None
    ) -> Tensor:
        return skip_padding(self, (target, target_mask), (memory, memory_mask))

    def _run(self, target: Tensor, memory: Tensor | None, target_mask: Mask, memory_mask: Mask) -> Tensor:
        return wiring.stack(
            self.layers, self.final_norm, target, memory, target_mask=target_mask, memory_mask=memory_mask
        )

    def attention_weights(
        self, target: Tensor, memory: Tensor | None = None, target_mask: Mask = None, memory_mask: Mask = None
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Each layer's weights of self attention, and of cross attention."""
        self(target, memory, own := Watched(target_mask), cross := Watched(memory_mask))
        return own.weights, cross.weights

    def new_cache(self, memory: Tensor | None = None, memory_mask: Tensor | None = None) -> Cache:
        """The state that `step` needs, for a memory and its (batch, keys) mask."""
        if memory is None:
            return Cache(memory=None)
        batch, keys, _ = memory.shape
        real = memory.new_ones(batch, keys, dtype=torch.bool) if memory_mask is None else memory_mask
        check_mask(real, real.dtype == torch.bool, batch, 1, keys)
        real = real.reshape(-1, keys).expand(batch, keys)
        cache = Cache()
        cache.join(self, memory[real], real.sum(1).cpu().numpy())
        return cache

    def step(self, newest: Tensor, cache: Cache) -> Tensor:
        """The output for each row's newest token, (batch, d_model), without computing its past again."""
        if cache.memory is None and not len(cache.target.lengths):
            cache.join(self, None, np.zeros(len(newest), np.int64))
        cache.target.extend()
        return self._run(newest, None if cache.memory is None else wiring.CACHED, cache.target, cache.memory)


def _norm(settings: s.BlockSettings) -> Norm:
    return Norm(settings.d_model, settings.norm_epsilon)
