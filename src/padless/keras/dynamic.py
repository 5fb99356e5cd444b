"""What needs sizes that are known only at run time, which of the back ends only TensorFlow traces."""

import keras

from padless.keras.tensors import Tensor
from padless.model.checks import check_length

IS_TENSORFLOW = keras.backend.backend() == "tensorflow"
if IS_TENSORFLOW:
    import tensorflow as tf


def sizes_may_vary() -> bool:
    return IS_TENSORFLOW and tf.__internal__.get_enclosing_xla_context() is None


def checked_places(length: Tensor, max_length: int | None) -> Tensor:
    """0, 1, 2... up to `length`, which must be at most `max_length`."""
    if isinstance(length, int):
        check_length(length, max_length)
    elif IS_TENSORFLOW and max_length is not None:
        if sizes_may_vary():
            message = tf.strings.format(f"the input has {{}} tokens, but max_length is {max_length}", length)
            tf.debugging.Assert(length <= max_length, [message])
        else:  # XLA drops assertions, but refuses a slice that is too long
            return tf.slice(tf.range(max_length), [0], [length], name="input_within_max_length")
    return keras.ops.arange(length, dtype="int32")
