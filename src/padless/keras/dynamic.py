"""What needs sizes that are known only at run time, which of the back ends only TensorFlow traces."""

import keras

from padless.keras.tensors import Tensor
from padless.model.checks import check_length

IS_TENSORFLOW = keras.backend.backend() == "tensorflow"
if IS_TENSORFLOW:
    import tensorflow as tf


def sizes_may_vary() -> bool:
    return IS_TENSORFLOW and tf.__internal__.get_enclosing_xla_context() is None


def check_traced_length(length: Tensor, max_length: int | None) -> None:
    if isinstance(length, int):
        check_length(length, max_length)
    elif IS_TENSORFLOW and max_length is not None:
        message = tf.strings.format(f"the input has {{}} tokens, but max_length is {max_length}", length)
        tf.debugging.Assert(length <= max_length, [message])
