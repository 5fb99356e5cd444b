"""An encoder's real tokens laid end to end, so that no work is spent on padding. TensorFlow only."""

from collections.abc import Callable

from keras import ops

from padless.keras.tensors import LONGEST_AT_ONCE, Tensor
from padless.model.heads import merge_heads, split_heads
from padless.model.layouts import Layout


class Unpadded(Layout):
    """The inputs are (tokens, width), and visit a padded grid only to attend.

    A token's vector is moved as one piece for each head, so that one copy both pads and splits the heads.
    On the grid, padding repeats the token before it, and columns of nothing but padding are left off.
    """

    def __init__(self, real: Tensor, num_heads: int) -> None:
        self.batch, self.length = ops.shape(real)
        cell = ops.reshape(ops.arange(self.batch * self.length), (self.batch, self.length))
        kept = ops.logical_or(real, ops.equal(cell, 0))  # so that padding always has a token to repeat
        self.cell_of_token = ops.reshape(cell[kept], (-1,))
        self.token_of_cell = ops.reshape(ops.cumsum(ops.cast(kept, "int32")) - 1, ops.shape(cell))
        self.kept = kept

        longest = ops.max(self.cell_of_token % self.length, initial=0) + 1
        if (real.shape[1] or 0) > LONGEST_AT_ONCE:  # attention goes in blocks only if it knows the length
            longest = self.length
        self.mask = real[:, :longest]
        pieces = self.token_of_cell[:, :longest, None] * num_heads + ops.arange(num_heads)
        self.piece_of_place = split_heads(ops, pieces, num_heads)[..., 0]  # (batch, heads, longest)
        places = ops.reshape(ops.arange(ops.size(pieces)), (self.batch, num_heads, longest, 1))
        self.place_of_piece = merge_heads(ops, places)[kept[:, :longest]]  # (tokens, heads)
        self.kept_places = kept[:, None, :longest]

    def pack(self, x: Tensor) -> Tensor:
        """(batch, length, width) to (tokens, width)."""
        return _move(x, self.cell_of_token, self.token_of_cell, x.shape[-1], self.kept)

    def unpack(self, tokens: Tensor) -> Tensor:
        """(tokens, width) to (batch, length, width). The caller must hide what stands in for padding."""
        return _move(tokens, self.token_of_cell, self.cell_of_token, tokens.shape[-1])

    def to_heads(self, tokens: Tensor) -> Tensor:
        """(tokens, width) to (batch, heads, longest, head width)."""
        head_width = tokens.shape[-1] // self.place_of_piece.shape[-1]
        return _move(tokens, self.piece_of_place, self.place_of_piece, head_width)

    def from_heads(self, heads: Tensor) -> Tensor:
        """(batch, heads, longest, head width) to (tokens, width)."""
        pieces = _move(heads, self.place_of_piece, self.piece_of_place, heads.shape[-1], self.kept_places)
        return ops.reshape(pieces, (-1, pieces.shape[-2] * pieces.shape[-1]))


def _move(x: Tensor, there: Tensor, back: Tensor, width: int, kept: Tensor = None) -> Tensor:
    """The rows `there` of `x`. The gradient is a plain copy too, four times as fast as the usual scatter."""
    import tensorflow as tf

    @tf.custom_gradient
    def move(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        def gradient(upstream: Tensor) -> Tensor:
            rows = tf.gather(tf.reshape(upstream, (-1, width)), back)
            return tf.reshape(rows if kept is None else rows * tf.cast(kept[..., None], x.dtype), tf.shape(x))

        return tf.gather(tf.reshape(x, (-1, width)), there), gradient

    return move(x)
