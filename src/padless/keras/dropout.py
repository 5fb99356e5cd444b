"""Dropout that draws a random number for each row and each column, not for each element.

Keras's own spends longer drawing numbers than attention spends multiplying, and far longer under XLA.
"""

import keras
from keras import ops

from padless.keras.tensors import Tensor

HALF_RANGE = 2**30


def survivors(x: Tensor, rate: float, seed: keras.random.SeedGenerator | None) -> Tensor:
    """Shaped like `x`: 0 with probability `rate`, else 1.

    An element's number is its row's times its column's, wrapped to 32 bits. Multiplying by an odd number
    permutes the odd numbers, so the elements of any one row or column are uniform and independent.
    """
    *leading, width = ops.shape(x)
    rows = 1
    for size in leading:
        rows = rows * size
    odd = 2 * keras.random.randint((rows + width,), -HALF_RANGE, HALF_RANGE, "int32", seed) + 1
    numbers = ops.reshape(odd[:rows], (*leading, 1)) * odd[rows:]
    return ops.cast(numbers >= int((2 * rate - 1) * 2 * HALF_RANGE), x.dtype)
