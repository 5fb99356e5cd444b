"""An encoder and a decoder assembled from Keras's own layers judge ours."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from padless.keras import Decoder, Encoder, TokenEmbedding, sinusoidal_positions

WIDTH, HEADS, D_FF, EPSILON = 16, 4, 24, 1e-6
RNG = np.random.default_rng(0)
TARGET, MEMORY = (RNG.standard_normal((2, length, WIDTH), np.float32) for length in (4, 6))
TARGET_MASK, MEMORY_MASK = np.arange(4) < [[2], [4]], np.arange(6) < [[6], [3]]


def disturbed(layer):
    """So that biases and norms count too."""
    layer.set_weights([w + 0.05 * RNG.standard_normal(w.shape) for w in layer.get_weights()])
    return layer


def copied(ours, theirs, *shapes):
    theirs.build(*shapes)
    theirs.set_weights([w.reshape(v.shape) for w, v in zip(ours.get_weights(), theirs.weights, strict=True)])
    return theirs


def norm(ours, x):
    return copied(ours, keras.layers.LayerNormalization(epsilon=EPSILON), x.shape)(x)


def attention(ours, x, memory, mask, **options):
    theirs = copied(ours, keras.layers.MultiHeadAttention(HEADS, WIDTH // HEADS), x.shape, memory.shape)
    return theirs(x, memory, attention_mask=mask[:, None], **options)


def their_stack(ours, x, mask, memory=None):
    first, causal = ours.settings.norm_first, isinstance(ours, Decoder)

    def add_and_norm(x, branch, our_norm):
        return x + branch(norm(our_norm, x)) if first else norm(our_norm, x + branch(x))

    def block(layer, x):
        x = add_and_norm(
            x, lambda h: attention(layer.attention, h, h, mask, use_causal_mask=causal), layer.attention_norm
        )
        if memory is not None:
            x = add_and_norm(
                x,
                lambda h: attention(layer.cross_attention, h, memory, MEMORY_MASK),
                layer.cross_attention_norm,
            )
        dense = keras.Sequential([keras.layers.Dense(D_FF, "relu"), keras.layers.Dense(WIDTH)])
        return add_and_norm(x, copied(layer.feed_forward, dense, x.shape), layer.feed_forward_norm)

    for layer in ours.layers:
        x = block(layer, x)
    return (norm(ours.final_norm, x) if first else x) * mask[..., None]


@pytest.mark.parametrize("norm_first", [False, True])
def test_encoder(norm_first):
    ours = disturbed(Encoder(2, WIDTH, HEADS, D_FF, norm_first=norm_first, norm_epsilon=EPSILON))
    assert_allclose(ours(MEMORY, mask=MEMORY_MASK), their_stack(ours, MEMORY, MEMORY_MASK), atol=1e-5)


@pytest.mark.parametrize("norm_first", [False, True])
def test_decoder(norm_first):
    ours = disturbed(Decoder(2, WIDTH, HEADS, D_FF, norm_first=norm_first, norm_epsilon=EPSILON))
    found = ours(TARGET, MEMORY, target_mask=TARGET_MASK, memory_mask=MEMORY_MASK)
    assert_allclose(found, their_stack(ours, TARGET, TARGET_MASK, MEMORY), atol=1e-5)


def test_the_tutorial_encoder_and_its_attention_weights():
    ids = RNG.integers(1, 10, MEMORY_MASK.shape) * MEMORY_MASK
    embedding, encoder = TokenEmbedding(10, WIDTH), Encoder(2, WIDTH, HEADS, D_FF, norm_epsilon=EPSILON)
    x = copied(embedding, keras.layers.Embedding(10, WIDTH), ids.shape)(ids) * 4 + sinusoidal_positions(
        6, WIDTH
    )
    found, expected = encoder(embedding(ids)), their_stack(encoder, x, MEMORY_MASK)
    assert_allclose(found[MEMORY_MASK], expected[MEMORY_MASK], atol=1e-5)
    _, weights = attention(encoder.layers[0].attention, x, x, MEMORY_MASK, return_attention_scores=True)
    assert_allclose(encoder.attention_weights(embedding(ids))[0], weights, atol=1e-5)
