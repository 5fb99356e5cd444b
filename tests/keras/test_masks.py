import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal

from padless.keras import (
    Decoder,
    DecoderLayer,
    Encoder,
    EncoderLayer,
    FeedForward,
    MultiHeadAttention,
    TokenEmbedding,
    attention_weights,
    scaled_dot_product_attention,
)

SHORT, PADDED = np.array([[5, 9, 2]]), np.array([[5, 9, 2, 0, 0, 0]])


def normal(*shape):
    return keras.random.normal(shape)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_lone_key_gets_all_the_weight_unless_hidden():
    x = normal(2, 1, 8)
    assert_array_equal(attention_weights(x, x, np.array([[True], [False]]))[:, 0, 0], [1, 0])


def test_a_later_token_changes_no_earlier_output():
    x = normal(1, 4, 8)
    changed = tf.concat([x[:, :3], normal(1, 1, 8)], 1)
    earlier = np.tri(4, dtype=bool)[None]
    attention, encoder, decoder = MultiHeadAttention(8, 2), Encoder(2, 8, 2, 12), Decoder(2, 8, 2, 12)
    for run in decoder, lambda x: attention(x, causal=True), lambda x: encoder(x, mask=earlier):
        assert_allclose(run(x)[:, :3], run(changed)[:, :3], atol=1e-6)
        assert not np.allclose(run(x)[:, 3], run(changed)[:, 3])


def test_true_means_visible_in_every_mask_argument():
    x, mask = normal(1, 4, 8), np.array([[True, False, True, True]])
    own, cross = DecoderLayer(8, 2, 12).attention_weights(x, x, mask, mask)
    encoded = EncoderLayer(8, 2, 12).attention_weights(x, mask)
    for weights in own, cross, encoded, attention_weights(x, x, mask)[:, None]:
        assert_array_equal(weights[0, 0, -1] > 0, mask[0])


def test_a_query_with_nothing_to_attend_to():
    layer, x, mask = EncoderLayer(8, 2, 12), normal(2, 3, 8), np.ones((2, 3, 3), bool)
    mask[1, 2] = False
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        output, weights = layer(x, mask=mask), layer.attention_weights(x, mask)
    assert not np.any(weights[1, :, 2])
    assert not np.any(scaled_dot_product_attention(x, x, x, mask)[1, 2])
    for y in output, weights:
        gradients = tape.gradient(y, [x, layer.attention.query.kernel], normal(*y.shape))
        assert all(np.isfinite(tensor).all() for tensor in (y, *gradients))


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_masks_in_sixteen_bits(policy):
    decoder, x = Decoder(2, 8, 2, 12, rotary=True, dtype=policy), 30 * normal(2, 4, 8)
    mask = np.array([[True] * 4, [True, True, False, False]])
    y = decoder(x, x, target_mask=mask, memory_mask=mask)
    assert f"mixed_{y.dtype.name}" == policy
    assert np.isfinite(tf.cast(y, "float32")).all()
    own, cross = (tf.cast(weights[1], "float32") for weights in decoder.attention_weights(x, x, mask, mask))
    assert not np.triu(own, 1).any()
    assert not np.any(own[1, :, :, 2:])
    assert not np.any(cross[1, :, :, 2:])


@pytest.mark.parametrize(
    "blocks",
    [
        lambda: [EncoderLayer(8, 2, 12), EncoderLayer(8, 2, 12)],
        lambda: [Encoder(1, 8, 2, 12), Encoder(1, 8, 2, 12, norm_first=True)],
        lambda: [FeedForward(8, 12), MultiHeadAttention(8, 2), Decoder(1, 8, 2, 12), DecoderLayer(8, 2, 12)],
    ],
)
def test_the_padding_mask_travels_to_the_pooling(blocks):
    layers = [TokenEmbedding(10, 8), *blocks(), keras.layers.GlobalAveragePooling1D()]
    model = keras.Sequential([keras.Input((None,), dtype="int32"), *layers])
    assert_allclose(model(PADDED), model(SHORT), atol=1e-5)


def test_both_masks_travel_into_cross_attention():
    source, target = keras.Input((None,), dtype="int32"), keras.Input((None,), dtype="int32")
    embedding = TokenEmbedding(10, 8, positions="none")
    memory = Encoder(1, 8, 2, 12)(embedding(source))
    y = MultiHeadAttention(8, 2)(Decoder(2, 8, 2, 12)(embedding(target), memory), memory)
    model = keras.Model([source, target], keras.layers.GlobalAveragePooling1D()(y))
    assert_allclose(model([PADDED, np.array([[0, 4, 3, 0]])]), model([SHORT, np.array([[4, 3]])]), atol=1e-5)


def test_a_key_must_pass_both_the_given_mask_and_the_carried_one():
    x, encoder = TokenEmbedding(10, 8)(PADDED), Encoder(1, 8, 2, 12)
    but_first = np.arange(6)[None] > 0
    for mask in but_first, np.repeat(but_first[:, None], 6, 1):
        assert_array_equal(encoder.attention_weights(x, mask)[0][0, 0, 0] > 0, [0, 1, 1, 0, 0, 0])
        expected = encoder(x.numpy(), mask=but_first & (PADDED > 0))
        assert_allclose(encoder(x, mask=mask)[:, 1:3], expected[:, 1:3], atol=1e-5)


def test_a_given_mask_travels_on_only_if_it_marks_padding():
    x, real, pool = normal(1, 6, 8), PADDED > 0, keras.layers.GlobalAveragePooling1D()
    encoder = Encoder(1, 8, 2, 12)
    assert_allclose(pool(encoder(x, mask=real)), pool(encoder(x[:, :3])), atol=1e-5)
    y = encoder(x, mask=np.tri(6, dtype=bool)[None])
    assert_allclose(pool(y), np.mean(y, 1), atol=1e-6)


@settings(max_examples=15)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=5)), st.booleans())
def test_skipping_padding_changes_no_real_output_or_gradient(real, rotary):
    encoder, x = Encoder(2, 8, 2, 12, rotary=rotary, norm_first=rotary), normal(*real.shape, 8)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        skipped = encoder(keras.layers.Masking()(x * real[..., None]))
        expected = encoder(x, mask=np.repeat(real[:, None], real.shape[1], 1)) * real[..., None]
    assert_allclose(skipped, expected, atol=1e-5)
    direction, sources = normal(*x.shape), [x, *encoder.trainable_weights]
    for pair in zip(*(tape.gradient(y, sources, direction) for y in (skipped, expected)), strict=True):
        assert_allclose(*pair, atol=1e-4)
