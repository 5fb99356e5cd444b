"""An encoder with what it takes to embed, classify or tag texts."""

from collections.abc import Sequence

from padless.keras.base import public
from padless.keras.layers import Encoder, TokenEmbedding
from padless.keras.model import LogitsModel
from padless.keras.parts import Dropout, Linear, Pool
from padless.keras.tensors import Tensor
from padless.model import settings as s
from padless.model import wiring


@public
class TextEncoder(LogitsModel):
    """Ids (batch, length), or `(ids, types)`, to a vector for each text; with `labels`, to their logits.

    With `pooling="none"` it answers for each token. Padding is masked by its id.
    """

    kind = s.TextEncoderSettings

    def declare(self, settings: s.TextEncoderSettings) -> None:
        width = settings.d_model
        self.embedding = TokenEmbedding(**settings.of(s.EmbeddingSettings), **self.child("embedding"))
        self.encoder = Encoder(**settings.stack(settings.encoder_layers), **self.child("encoder"))
        self.pool = None if settings.pooling == "none" else Pool(settings, **self.child("pool"))
        self.pooler = self.head = None
        if settings.pooler != "none":
            self.pooler = Linear(width, width, settings.pooler, **self.child("pooler"))
        self.dropout = Dropout(settings.dropout, **self.child("dropout"))
        if settings.labels:
            self.head = Linear(width, len(settings.labels), **self.child("head"))

    def call(self, inputs: Tensor | Sequence[Tensor], *, training: bool | None = None) -> Tensor:
        ids, types = _ids_and_types(inputs)
        return wiring.text_encoder(self, ids, self.embedding.compute_mask(ids), types=types)

    def compute_mask(self, inputs: Tensor | Sequence[Tensor], previous_mask: Tensor = None) -> Tensor:
        return self.embedding.compute_mask(_ids_and_types(inputs)[0]) if self.pool is None else None

    def attention_weights(self, ids: Tensor, types: Tensor = None) -> list[Tensor]:
        """For each layer, (batch, heads, length, length)."""
        return self.encoder.attention_weights(self.embedding(ids, None, types))


def _ids_and_types(inputs: Tensor | Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    return (inputs[0], inputs[1]) if isinstance(inputs, list | tuple) else (inputs, None)
