"""The whole encoder-decoder."""

from typing import Unpack

import torch
from torch import Tensor, nn

from padless.model import settings as s
from padless.model import wiring
from padless.model.cache import Cache
from padless.model.checks import check_length
from padless.model.layouts import PaddedLayout
from padless.torch.layers import Decoder, Encoder, TokenEmbedding
from padless.torch.parts import Table


class Transformer(nn.Module):
    """Source and target ids (batch, length) to logits for the token after each target token.

    Both sides share one vocabulary, and padding is masked by its id. With no options it is the paper's
    base model.
    """

    def __init__(self, vocab_size: int, **options: Unpack[s.TransformerOptions]) -> None:
        super().__init__()
        self.settings = settings = s.TransformerSettings.checked(vocab_size=vocab_size, **options)
        self.embedding = TokenEmbedding(**settings.of(s.EmbeddingSettings))
        shared = settings.share_embeddings
        self.target_embedding = None if shared else TokenEmbedding(**settings.of(s.EmbeddingSettings))
        self.encoder = Encoder(**settings.stack(settings.encoder_layers))
        self.decoder = Decoder(**settings.stack(settings.decoder_layers))
        self.output_tokens = None if settings.tie_embeddings else Table(vocab_size, settings.d_model)
        if settings.output_bias:
            self.output_table.bias = torch.zeros(vocab_size)

    @property
    def output_table(self) -> Table:
        """The table whose rows score the next token."""
        return self.output_tokens or (self.target_embedding or self.embedding).tokens

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        source_mask, target_mask = self.embedding.compute_mask(source), self.embedding.compute_mask(target)
        return wiring.transformer(self, source, target, source_mask, target_mask, source_mask)

    def attention_weights(self, source: Tensor, target: Tensor) -> dict[str, list[Tensor]]:
        """Each layer's (batch, heads, queries, keys), under "encoder", "decoder" and "cross"."""
        source_mask, target_mask = self.embedding.compute_mask(source), self.embedding.compute_mask(target)
        masks = {"encoder": source_mask, "decoder": target_mask, "cross": source_mask}
        weights: dict[str, list[Tensor]] = {part: [] for part in masks}
        wiring.transformer(
            self, source, target, *(PaddedLayout(masks[part], weights[part]) for part in masks)
        )
        return weights

    def new_cache(self, source: Tensor) -> Cache:
        """Encode the source, ready for `step`."""
        mask = self.embedding.compute_mask(source)
        return self.decoder.new_cache(wiring.encode(self, source, mask), mask)

    def step(self, newest: Tensor, cache: Cache) -> Tensor:
        """Logits (batch, vocab_size) for what follows each row's newest target id (batch,)."""
        check_length(cache.target.lengths.max() + 1, self.settings.max_length)
        positions = torch.as_tensor(cache.target.lengths, device=newest.device)
        x = wiring.target_embedding(self)(newest, positions)
        return self.output_table.scores(self.decoder.step(x, cache))
