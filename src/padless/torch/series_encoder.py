"""An encoder over patches of a series' history."""

import torch
from torch import Tensor, nn

from padless.model import settings as s
from padless.model import wiring
from padless.torch.layers import Encoder
from padless.torch.parts import Flatten, Linear, Table


class SeriesEncoder(nn.Module):
    """`patches` (batch, patches, patch_features) and `history` (batch, history) to two forecasts.

    One is linear in the history, (batch, horizon). The other is the encoder's, three numbers for each step.
    """

    def __init__(self, **options: object) -> None:
        super().__init__()
        self.settings = settings = s.SeriesEncoderSettings.checked(**options)
        width = settings.d_model
        self.patch = Linear(settings.patch_features, width)
        self.positions = Table(settings.patches, width)
        self.dropout = nn.Dropout(settings.dropout)
        self.encoder = Encoder(**settings.of(s.BlockSettings, num_layers=settings.encoder_layers))
        self.flatten = Flatten(settings.patches * width)
        self.pooler = Linear(settings.patches * width, settings.d_ff, settings.activation)
        self.head = Linear(settings.d_ff, 3 * settings.horizon)
        self.linear = Linear(settings.history, settings.horizon)

    def forward(self, patches: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        positions = torch.arange(self.settings.patches, device=patches.device)
        return wiring.series_encoder(self, patches, history, positions, None)
