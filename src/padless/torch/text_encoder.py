"""An encoder with what it takes to embed, classify or tag texts."""

from typing import Unpack

from torch import Tensor, nn

from padless.model import settings as s
from padless.model import wiring
from padless.torch.layers import Encoder, TokenEmbedding
from padless.torch.parts import Linear, Pool


class TextEncoder(nn.Module):
    """Ids (batch, length) to a vector for each text; with `labels`, to a logit for each label.

    With `pooling="none"` it answers for each token. Padding is masked by its id.
    """

    def __init__(self, vocab_size: int, **options: Unpack[s.TextEncoderOptions]) -> None:
        super().__init__()
        self.settings = settings = s.TextEncoderSettings.checked(vocab_size=vocab_size, **options)
        width = settings.d_model
        self.embedding = TokenEmbedding(**settings.of(s.EmbeddingSettings))
        self.encoder = Encoder(**settings.stack(settings.encoder_layers))
        self.pool = None if settings.pooling == "none" else Pool(settings)
        self.pooler = None if settings.pooler == "none" else Linear(width, width, settings.pooler)
        self.dropout = nn.Dropout(settings.dropout)
        self.head = Linear(width, len(settings.labels)) if settings.labels else None

    def forward(self, ids: Tensor, types: Tensor | None = None) -> Tensor:
        return wiring.text_encoder(self, ids, self.embedding.compute_mask(ids), types=types)

    def attention_weights(self, ids: Tensor, types: Tensor | None = None) -> list[Tensor]:
        """For each layer, (batch, heads, length, length)."""
        return self.encoder.attention_weights(
            self.embedding(ids, None, types), self.embedding.compute_mask(ids)
        )
