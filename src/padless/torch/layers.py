"""The Transformer's layers as PyTorch modules. Each declares its parts; `model.wiring` orders them.

Tensors are (batch, length, d_model). `model.settings` lists the options, and `masks` explains masks.
"""

from typing import TypeAlias, Unpack, cast

import numpy as np
import torch
from torch import Tensor, nn

from padless.errors import PadlessError
from padless.model import settings as s
from padless.model import wiring
from padless.model.cache import Cache
from padless.model.checks import check_for_each_id, check_length, check_mask
from padless.model.layouts import CachedLayout, Layout, MaskOrLayout, PaddedLayout, as_layout
from padless.torch import fast
from padless.torch.attention import Attend
from padless.torch.masks import zero_padding
from padless.torch.parts import Add, Linear, Norm, Sinusoids, Table

Mask: TypeAlias = MaskOrLayout[Tensor]


class TokenEmbedding(nn.Module):
    """Ids (batch, length) to vectors: embedded, scaled by √d_model, given positions, then dropout."""

    def __init__(self, vocab_size: int, d_model: int, **options: Unpack[s.EmbeddingOptions]) -> None:
        super().__init__()
        self.settings = settings = s.EmbeddingSettings.checked(
            vocab_size=vocab_size, d_model=d_model, **options
        )
        self.tokens = Table(vocab_size, d_model)
        self.positions: nn.Module | None = Sinusoids(d_model) if settings.positions == "sinusoidal" else None
        if settings.positions == "learned" and settings.max_length:
            self.positions = Table(settings.max_length, d_model)
        self.types = Table(settings.token_types, d_model) if settings.token_types else None
        self.norm = Norm(d_model, settings.norm_epsilon) if settings.normed else None
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, ids: Tensor, positions: Tensor | None = None, types: Tensor | None = None) -> Tensor:
        if positions is None:
            # They count from the first real token, so that padding on the left changes nothing.
            has_begun = self.compute_mask(ids).cumsum(-1) > 0
            positions = (has_begun.cumsum(-1) - 1).clamp(min=0)
            check_length(ids.shape[-1], self.settings.max_length)
        check_for_each_id(ids, positions=positions, types=types)
        return wiring.embed(self, ids, positions, types)

    def compute_mask(self, ids: Tensor) -> Tensor:
        """True for real tokens, False for padding."""
        if not isinstance(ids, Tensor):
            raise PadlessError(f"ids must be a tensor, not a {type(ids).__name__}")
        if self.settings.padding_id is None:
            return torch.ones_like(ids, dtype=torch.bool)
        return ids != self.settings.padding_id


class MultiHeadAttention(nn.Module):
    """Self attention on `query` alone; cross attention with a `key`, which is also the default `value`."""

    def __init__(self, d_model: int, num_heads: int, **options: Unpack[s.AttentionOptions]) -> None:
        super().__init__()
        self.settings = s.AttentionSettings.checked(d_model=d_model, num_heads=num_heads, **options)
        self.query = Linear(d_model, d_model)
        self.key = Linear(d_model, d_model)
        self.value = Linear(d_model, d_model)
        self.attend = Attend(self.settings.description)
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
        return wiring.attention(self, query, key, value, as_layout(mask), causal)

    def attention_weights(
        self, query: Tensor, key: Tensor | None = None, *, mask: Tensor | None = None, causal: bool = False
    ) -> Tensor:
        """(batch, heads, queries, keys)."""
        weights: list[Tensor] = []
        self(query, key, mask=PaddedLayout(mask, weights), causal=causal)
        return weights[0]


class FeedForward(nn.Module):
    """Widens each token to `d_ff`, applies the activation, and narrows it again."""

    def __init__(self, d_model: int, d_ff: int, **options: Unpack[s.FeedForwardOptions]) -> None:
        super().__init__()
        self.settings = settings = s.FeedForwardSettings.checked(d_model=d_model, d_ff=d_ff, **options)
        self.expand = Linear(d_model, d_ff, settings.activation)
        self.gate = Linear(d_model, d_ff) if settings.gated else None
        self.contract = Linear(d_ff, d_model)

    def forward(self, x: Tensor) -> Tensor:
        return wiring.feed_forward(self, x)


class EncoderLayer(nn.Module):
    """Self attention, then feed-forward."""

    def __init__(self, d_model: int, num_heads: int, d_ff: int, **options: Unpack[s.EncoderOptions]) -> None:
        super().__init__()
        settings = s.EncoderLayerSettings.checked(d_model=d_model, num_heads=num_heads, d_ff=d_ff, **options)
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
        weights: list[Tensor] = []
        self(x, PaddedLayout(mask, weights))
        return weights[0]


class DecoderLayer(nn.Module):
    """Causal self attention, attention to the `memory` if there is one, then feed-forward."""

    def __init__(self, d_model: int, num_heads: int, d_ff: int, **options: Unpack[s.DecoderOptions]) -> None:
        super().__init__()
        settings = s.DecoderLayerSettings.checked(d_model=d_model, num_heads=num_heads, d_ff=d_ff, **options)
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
        own: list[Tensor] = []
        cross: list[Tensor] = []
        self(target, memory, PaddedLayout(target_mask, own), PaddedLayout(memory_mask, cross))
        return own[0], None if memory is None else cross[0]


class Encoder(nn.Module):
    """A stack of encoder layers, each with weights of its own. Padding comes out as zeros."""

    def __init__(
        self, num_layers: int, d_model: int, num_heads: int, d_ff: int, **options: Unpack[s.EncoderOptions]
    ) -> None:
        super().__init__()
        self.settings = settings = s.EncoderSettings.checked(
            num_layers=num_layers, d_model=d_model, num_heads=num_heads, d_ff=d_ff, **options
        )
        self.layers = nn.ModuleList(
            EncoderLayer(d_model, num_heads, d_ff, **options) for _ in range(num_layers)
        )
        self.final_norm = _norm(settings) if settings.norm_first else None

    def forward(self, x: Tensor, mask: Mask = None) -> Tensor:
        if real := fast.pack(self, self.settings, x, mask):  # leaves the padding out, where that pays
            return real.unpack(wiring.encoder(self, real.x, real.layout))
        return zero_padding(wiring.encoder(self, zero_padding(x, mask), mask), mask)

    def attention_weights(self, x: Tensor, mask: Tensor | None = None) -> list[Tensor]:
        """For each layer, (batch, heads, length, length)."""
        weights: list[Tensor] = []
        self(x, PaddedLayout(mask, weights))
        return weights


class Decoder(nn.Module):
    """A stack of decoder layers, always causal. With no `memory` it is a decoder-only model."""

    def __init__(
        self, num_layers: int, d_model: int, num_heads: int, d_ff: int, **options: Unpack[s.DecoderOptions]
    ) -> None:
        super().__init__()
        self.settings = settings = s.DecoderSettings.checked(
            num_layers=num_layers, d_model=d_model, num_heads=num_heads, d_ff=d_ff, **options
        )
        layers = nn.ModuleList(DecoderLayer(d_model, num_heads, d_ff, **options) for _ in range(num_layers))
        self.layers = cast("list[DecoderLayer]", layers)
        self.final_norm = _norm(settings) if settings.norm_first else None

    def forward(
        self, target: Tensor, memory: Tensor | None = None, target_mask: Mask = None, memory_mask: Mask = None
    ) -> Tensor:
        if real := fast.pack(self, self.settings, target, target_mask, memory, memory_mask):
            return real.unpack(wiring.decoder(self, real.x, real.memory, real.layout, real.memory_layout))
        target = zero_padding(target, target_mask)
        memory = None if memory is None else zero_padding(memory, memory_mask)
        return zero_padding(wiring.decoder(self, target, memory, target_mask, memory_mask), target_mask)

    def attention_weights(
        self, target: Tensor, memory: Tensor | None = None, target_mask: Mask = None, memory_mask: Mask = None
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Each layer's weights of self attention, and of cross attention."""
        own: list[Tensor] = []
        cross: list[Tensor] = []
        self(target, memory, PaddedLayout(target_mask, own), PaddedLayout(memory_mask, cross))
        return own, cross

    def new_cache(self, memory: Tensor | None = None, memory_mask: Tensor | None = None) -> Cache:
        """The state that `step` needs, for a memory and its (batch, keys) mask."""
        if memory is None:
            return Cache(memory=None)
        batch, keys, _ = memory.shape
        real = memory.new_ones(batch, keys, dtype=torch.bool) if memory_mask is None else memory_mask
        check_mask(real, real.dtype == torch.bool, batch, 1, keys)
        real = real.reshape(-1, keys).expand(batch, keys)
        own, cross = CachedLayout(), CachedLayout(holds_keys=True)
        own.add_rows(np.zeros(batch, np.int64))
        cross.add_rows(real.sum(1).cpu().numpy())
        self.remember(memory[real], cross)
        return Cache(own, cross)

    def remember(self, memory: Tensor, cache: Layout) -> None:
        """Write the keys and values of a memory's real tokens, (tokens, d_model), to a cache."""
        wiring.remember_memory(self, memory, cache)

    def step(self, newest: Tensor, cache: Cache) -> Tensor:
        """The output for each row's newest token, (batch, d_model), without computing its past again."""
        if cache.memory is None and not len(cache.target.lengths):
            cache.target.add_rows(np.zeros(len(newest), np.int64))
        if newest.shape != (len(cache.target.lengths), self.settings.d_model):
            raise PadlessError(
                f"step takes a vector for each of the cache's {len(cache.target.lengths)} rows, of width "
                f"{self.settings.d_model}, not {tuple(newest.shape)}"
            )
        return wiring.decoder_step(self, newest, cache)


def _norm(settings: s.BlockSettings) -> Norm:
    return Norm(settings.d_model, settings.norm_epsilon)
