"""The whole encoder-decoder."""

from collections.abc import Sequence
from typing import Any

import keras

from padless.errors import PadlessError
from padless.keras.base import public
from padless.keras.layers import Decoder, Encoder, TokenEmbedding
from padless.keras.masks import watch
from padless.keras.model import LogitsModel
from padless.keras.parts import Table
from padless.keras.tensors import Tensor
from padless.model import settings as s
from padless.model import wiring


@public
class Transformer(LogitsModel):
    """`(source, target)` ids, each (batch, length), to logits for the token after each target token.

    Both sides share one vocabulary. Padding is masked by its id, and counts in no loss or metric. With no
    options it is the paper's base model.
    """

    kind = s.TransformerSettings

    def declare(self, settings: s.TransformerSettings) -> None:
        self.embedding = TokenEmbedding(**settings.of(s.EmbeddingSettings), **self.child("embedding"))
        self.target_embedding = None
        if not settings.share_embeddings:
            each = settings.of(s.EmbeddingSettings)
            self.target_embedding = TokenEmbedding(**each, **self.child("target_embedding"))
        self.encoder = Encoder(**settings.stack(settings.encoder_layers), **self.child("encoder"))
        self.decoder = Decoder(**settings.stack(settings.decoder_layers), **self.child("decoder"))
        self.output_tokens = None
        if not settings.tie_embeddings:
            self.output_tokens = Table(settings.vocab_size, settings.d_model, **self.child("output_tokens"))
        if settings.output_bias:
            self.output_table.add_bias()

    @property
    def output_table(self) -> Table:
        """The table whose rows score the next token."""
        return self.output_tokens or (self.target_embedding or self.embedding).tokens

    def call(self, inputs: Sequence[Tensor], *, training: bool | None = None) -> Tensor:
        if not isinstance(inputs, list | tuple) or len(inputs) != 2:
            got = len(inputs) if isinstance(inputs, list | tuple) else f"one {type(inputs).__name__}"
            raise PadlessError(f"a Transformer takes two arrays of ids, as (source, target), but got {got}")
        source, target = inputs
        return wiring.transformer(self, source, target, *self._masks(source, target))

    def compute_mask(self, inputs: Sequence[Tensor], previous_mask: Tensor = None) -> Tensor:
        return self.embedding.compute_mask(inputs[1])

    def export(self, filepath: Any, format: str = "tf_saved_model", **options: Any) -> Any:
        """As in Keras, but the signature defaults to `(source, target)` of any batch and lengths."""
        pair = tuple(keras.InputSpec("int32", (None, None), name=name) for name in ("source", "target"))
        return super().export(filepath, format, **{"input_signature": [pair]} | options)

    def attention_weights(self, source: Tensor, target: Tensor) -> dict[str, list[Tensor]]:
        """Each layer's (batch, heads, queries, keys), under "encoder", "decoder" and "cross"."""
        weights: dict[str, list[Tensor]] = {"encoder": [], "decoder": [], "cross": []}
        masks = zip(self._masks(source, target), weights.values(), strict=True)
        wiring.transformer(self, source, target, *(watch(mask, source, None, found) for mask, found in masks))
        return weights

    def _masks(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        source_mask = self.embedding.compute_mask(source)
        return source_mask, self.embedding.compute_mask(target), source_mask
