"""An encoder over patches of a series' history."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from padless.keras.base import Block, public
from padless.keras.layers import Encoder
from padless.keras.parts import Dropout, Linear, Table
from padless.keras.tensors import Tensor
from padless.model import settings as s
from padless.model import wiring


@public
class SeriesEncoder(Block, keras.Model):
    """`(patches, history)`, of (batch, patches, patch_features) and (batch, history), to two forecasts.

    One is linear in the history, (batch, horizon). The other is the encoder's, three numbers for each step.
    """

    kind = s.SeriesEncoderSettings

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)

    def declare(self, settings: s.SeriesEncoderSettings) -> None:
        width, stack = settings.d_model, settings.of(s.BlockSettings, num_layers=settings.encoder_layers)
        self.patch = Linear(settings.patch_features, width, **self.child("patch"))
        self.positions = Table(settings.patches, width, **self.child("positions"))
        self.dropout = Dropout(settings.dropout, **self.child("dropout"))
        self.encoder = Encoder(**stack, **self.child("encoder"))
        self.flatten = keras.layers.Reshape((settings.patches * width,), **self.child("flatten"))
        self.pooler = Linear(
            settings.patches * width, settings.d_ff, settings.activation, **self.child("pooler")
        )
        self.head = Linear(settings.d_ff, 3 * settings.horizon, **self.child("head"))
        self.linear = Linear(settings.history, settings.horizon, **self.child("linear"))

    def call(self, inputs: Sequence[Tensor], *, training: bool | None = None) -> tuple[Tensor, Tensor]:
        return wiring.series_encoder(self, inputs[0], inputs[1], ops.arange(self.settings.patches), None)

    def compute_mask(self, inputs: Tensor | Sequence[Tensor], previous_mask: Tensor = None) -> None:
        return None
