import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from padless import PadlessError
from padless.keras import (
    Decoder,
    Encoder,
    MultiHeadAttention,
    TokenEmbedding,
    Transformer,
    attention_weights,
    scaled_dot_product_attention,
    sinusoidal_positions,
)
from padless.keras.parts import Dropout

TINY = {"d_model": 8, "num_heads": 2, "d_ff": 12, "encoder_layers": 1, "decoder_layers": 1}


def test_one_answer_in_every_mode():
    encoder, x = Encoder(2, 8, 2, 12, dropout=0.0), keras.random.normal((1, 5, 8))
    mask = np.array([[True, True, True, False, False]])
    with tf.GradientTape():
        training = encoder(x, mask=mask, training=True)
    assert_allclose(encoder(x, mask=mask), training, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"dropout": 0.0, "attention_dropout": 0.5}])
def test_dropout_follows_the_mode_and_the_seed(options):
    def two_steps(seed):
        keras.utils.set_random_seed(seed)
        model, ids = Transformer(10, **TINY, **options), [np.array([[1, 2, 3, 0]])] * 2
        assert_array_equal(model(ids), model(ids))
        return model(ids, training=True), model(ids, training=True)

    first, second = two_steps(1)
    assert not np.allclose(first, second)
    assert_array_equal(two_steps(1), (first, second))


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.75])
def test_dropped_elements_are_as_common_and_as_unrelated_as_coin_tosses(rate):
    y = Dropout(rate)(np.ones((8, 128, 1024), "float32"), training=True).numpy().reshape(1024, 1024)
    assert_allclose(np.unique(y), [0, 1 / (1 - rate)], rtol=1e-6)
    tosses = ((y == 0) - rate) / np.sqrt(rate * (1 - rate))  # mean 0 and variance 1, if fair
    assert abs(tosses.mean()) < 4 / 1024
    for lines in tosses, tosses.T:
        assert lines.sum(1).var() == pytest.approx(1024, rel=0.2)
        assert (lines[1:] * lines[:-1]).sum(1).var() == pytest.approx(1024, rel=0.3)
    corners = tosses[::2, ::2] * tosses[::2, 1::2] * tosses[1::2, ::2] * tosses[1::2, 1::2]
    assert abs(corners.mean()) < 4 / 512


def test_attention_dropout_keeps_the_mean():
    ones = np.ones((1, 400, 1), "float32")
    for mask in None, np.ones((1, 400), bool):
        mixed = scaled_dot_product_attention(ones, ones, ones, mask, dropout=0.5).numpy()
        assert (mixed.mean(), mixed.std()) == pytest.approx((1, 0.05), abs=0.01)


@pytest.mark.parametrize("stack", [Encoder, Decoder])
def test_layers_start_with_their_own_weights(stack):
    for first, second in itertools.combinations(stack(3, 8, 2, 12).layers, 2):
        for one, other in zip(first.weights, second.weights, strict=True):
            assert one is not other
            assert one.ndim == 1 or not np.array_equal(one, other)


def test_sinusoids_of_odd_width_match_the_formula():
    wave = np.sin, np.cos
    expected = [[wave[c % 2](p / 10_000 ** (c // 2 * 2 / 7)) for c in range(7)] for p in range(5)]
    assert_allclose(sinusoidal_positions(5, 7), expected, atol=1e-6)


def test_ids_given_as_floats_are_not_rounded_to_sixteen_bits():
    model = keras.Sequential([keras.Input((1,)), TokenEmbedding(3000, 4, dtype="mixed_bfloat16")])
    first, second = model(np.array([[2048.0], [2049.0]]))
    assert not np.array_equal(first, second)


def zeros(*shape):
    return np.zeros(shape, "float32")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: MultiHeadAttention(10, 3), "d_model=10 into num_heads=3"),
        (lambda: Encoder(1, 8, 2, 12)(zeros(1, 3, 6)), r"width 8, got shape \(1, 3, 6\)"),
        (lambda: Encoder(1, 8, 2, 12)(keras.Input((3, 6))), r"width 8, got shape \(None, 3, 6\)"),
        (lambda: Decoder(1, 8, 2, 12)(zeros(1, 3, 8), zeros(1, 3, 6)), r"width 8, got shape \(1, 3, 6\)"),
        (lambda: Encoder(1, 8, 2, 12)(zeros(3, 8)), r"\(batch, length, width\), got \(3, 8\)"),
        (lambda: Encoder(1, 8, 2, 12)(zeros(1, 3, 8), mask=zeros(1, 3)), "boolean.*float32"),
        (
            lambda: Encoder(1, 8, 2, 12)(TokenEmbedding(9, 8)(zeros(1, 3)), mask=zeros(1, 3)),
            "boolean.*float32",
        ),
        (lambda: Encoder(1, 8, 2, 12)(zeros(1, 1, 8), mask=[[True]]), "array or tensor, not a list"),
        (lambda: Encoder(1, 8, 2, 12)(zeros(2, 3, 8), mask=zeros(3, 3) == 0), r"not \(3, 3\)"),
        (lambda: Encoder(1, 8, 2, 12).attention_weights(keras.Input((3, 8))), "not a symbolic"),
        (lambda: TokenEmbedding(9, 8, positions="learned")(zeros(1, 513)), "513 tokens.* is 512"),
        (lambda: Transformer(9, **TINY)(zeros(1, 3)), r"as \(source, target\), but got one"),
        (lambda: Transformer(9, **TINY).compile(loss="sparse_categorical_crossentropy"), "gives logits"),
    ],
)
def test_mistakes_are_named_with_their_values(mistake, message):
    with pytest.raises(PadlessError, match=message):
        mistake()


def test_a_misspelt_option_is_refused():
    with pytest.raises(ValueError, match="drop_out"):
        Encoder(1, 8, 2, 12, drop_out=0.2)


def test_a_length_known_only_at_run_time_is_checked_then():
    embedding = TokenEmbedding(9, 8, max_length=4)
    traced = tf.function(embedding, input_signature=[tf.TensorSpec((None, None))])
    assert traced(zeros(1, 4)).shape == (1, 4, 8)
    with pytest.raises(tf.errors.InvalidArgumentError, match="5 tokens, but max_length is 4"):
        traced(zeros(1, 5))


@pytest.mark.parametrize("causal", [False, True])
def test_long_attention_goes_in_blocks_and_is_the_textbooks(causal):
    chance = np.random.default_rng(0)
    query, key, value = inputs = [
        tf.constant(chance.normal(size=(2, 2, 1100, 4)), "float32") for _ in range(3)
    ]
    mask = (chance.random((2, 1100)) < 0.7) & (np.arange(1100) > 2)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        found = scaled_dot_product_attention(query, key, value, mask, causal=causal)
        expected = attention_weights(query, key, mask, causal=causal) @ value
    assert_allclose(found, expected, atol=1e-5)
    assert_allclose(*(tape.gradient(y, inputs, value) for y in (found, expected)), atol=1e-4)
