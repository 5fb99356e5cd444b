"""What the whole models share."""

from typing import Any

import keras

from padless.errors import PadlessError
from padless.keras.base import Block


class LogitsModel(Block, keras.Model):
    """A model that takes ids and gives logits."""

    def __init__(self, vocab_size: int, **options: Any) -> None:
        super().__init__(vocab_size=vocab_size, autocast=False, **options)

    def compile(self, optimizer: Any = "rmsprop", loss: Any = None, *arguments: Any, **options: Any) -> None:
        """As in Keras, but the loss defaults to cross-entropy from logits."""
        if loss is None:
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        elif loss == "sparse_categorical_crossentropy":  # it would take logits for probabilities, silently
            raise PadlessError(f"this model gives logits, which loss={loss!r} misreads. Leave `loss` out.")
        super().compile(optimizer, loss, *arguments, **options)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Keras leaves a loaded model uncompiled if it has its own `compile`, unless it has this too."""
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.trainable_variables)
