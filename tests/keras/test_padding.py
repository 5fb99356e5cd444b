"""Padding never matters: on either side, whatever lies under it, in both frameworks."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import padless.keras as pk
import padless.torch as pt
from padless import PadlessError

SIZE = {"d_model": 8, "num_heads": 2, "d_ff": 12, "encoder_layers": 1}
IDS = st.lists(st.integers(1, 19), min_size=1, max_size=4)
MARGINS = st.tuples(st.integers(0, 3), st.integers(0, 3))
FILLER = st.sampled_from([0.0, -3.0, 1e30, np.inf, np.nan])
frameworks = pytest.mark.parametrize("framework", [pt, pk], ids=["torch", "keras"])


def call(layer, *inputs, **masks):
    if isinstance(layer, keras.Layer):
        inputs = (inputs,) if isinstance(layer, pk.Transformer) else inputs
        return keras.ops.convert_to_numpy(layer(*inputs, **masks))
    masks = {name: torch.tensor(mask) for name, mask in masks.items()}
    return layer.eval()(*map(torch.tensor, inputs), **masks).detach().numpy()


def padded(x, margins, filler):
    """A batch of one, and its mask."""
    grid = np.pad(x, [margins] + [(0, 0)] * (np.ndim(x) - 1), constant_values=filler)
    return grid[None], np.pad(np.ones(len(x), bool), margins)[None]


@frameworks
@settings(max_examples=12)
@given(
    IDS,
    MARGINS,
    st.sampled_from(["sinusoidal", "learned", "rotary"]),
    st.sampled_from(["first", "mean", "max", "none"]),
    st.sampled_from([0, 20]),
)
def test_a_text_encoder(framework, ids, margins, positions, pooling, padding_id):
    model = framework.TextEncoder(21, **SIZE, positions=positions, pooling=pooling, padding_id=padding_id)
    grid, real = padded(ids, margins, padding_id)
    found = call(model, grid)
    assert_allclose(
        found[real][None] if pooling == "none" else found, call(model, np.array([ids])), atol=1e-5
    )


@frameworks
@settings(max_examples=6)
@given(IDS, IDS, MARGINS, MARGINS, st.sampled_from(["sinusoidal", "learned", "rotary"]))
def test_a_transformer(framework, source, target, source_margins, target_margins, positions):
    model = framework.Transformer(20, **SIZE, decoder_layers=1, positions=positions)
    grid, real = padded(target, target_margins, 0)
    found = call(model, padded(source, source_margins, 0)[0], grid)
    assert_allclose(found[real], call(model, np.array([source]), np.array([target]))[0], atol=1e-5)


@frameworks
@settings(max_examples=12)
@given(st.integers(1, 4), MARGINS, MARGINS, FILLER, st.booleans(), st.booleans())
def test_layers_ignore_what_lies_under_the_padding(framework, length, own, other, filler, rotary, is_stack):
    x, memory = np.random.default_rng(length).standard_normal((2, length, 8), np.float32)
    (grid, real), (memory_grid, seen) = padded(x, own, filler), padded(memory, other, filler)
    if is_stack:
        encoder, decoder = framework.Encoder(2, 8, 2, 12, rotary=rotary), framework.Decoder(2, 8, 2, 12)
    else:
        encoder, decoder = framework.EncoderLayer(8, 2, 12, rotary=rotary), framework.DecoderLayer(8, 2, 12)
    assert_allclose(call(encoder, grid, mask=real)[real], call(encoder, x[None])[0], atol=1e-5)
    found = call(decoder, grid, memory_grid, target_mask=real, memory_mask=seen)
    assert_allclose(found[real], call(decoder, x[None], memory[None])[0], atol=1e-5)


@frameworks
def test_id_zero_can_be_a_real_token(framework, tmp_path):
    framework.save(framework.TextEncoder(5, **SIZE, padding_id=None, pooling="none"), tmp_path)
    assert np.abs(call(framework.load(tmp_path), np.array([[0, 3, 0]]))).sum(-1).all()


@frameworks
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda f: f.Encoder(512, 2048, 8, 6), "num_layers=512, d_model=2048.*by name"),
        (lambda f: f.Decoder(1, 8, 2, 12, colour=False), "no option 'colour'"),
        (lambda f: f.Encoder(1, None, 2, 12), "d_model"),
        (lambda f: f.TextEncoder(9, labels=3), "list of their names"),
        (lambda f: f.TokenEmbedding(9, 4)(torch.tensor([[1, 2]]), positions=3), "positions must be a tensor"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(framework, mistake, message):
    with pytest.raises(PadlessError, match=message):
        mistake(framework)


def test_a_keras_part_that_would_not_come_back_is_refused(tmp_path):
    layer = pk.EncoderLayer(4, 2, 5)
    object.__setattr__(layer, "attention_norm", keras.layers.RMSNormalization())
    with pytest.raises(PadlessError, match="its attention_norm"):
        pk.save(layer, tmp_path)


def test_a_replaced_keras_part_sees_the_padded_shape():
    encoder, shapes = pk.Encoder(1, 8, 2, 12), []
    part = encoder.layers[0].feed_forward.expand
    part.call = lambda x, usual=part.call: shapes.append(tuple(x.shape)) or usual(x)
    grid, real = padded(np.ones((3, 8), np.float32), (0, 2), 0)
    encoder(grid, mask=real)
    assert shapes == [(1, 5, 8)]


def test_too_long_an_input_is_refused_under_xla_too():
    embedding = pk.TokenEmbedding(9, 4, positions="learned", max_length=3)
    embed = tf.function(embedding, jit_compile=True, input_signature=[tf.TensorSpec((None, None), "int32")])
    assert_allclose(embed([[0, 2, 3]]), embedding(np.array([[0, 2, 3]])), atol=1e-6)
    with pytest.raises(tf.errors.InvalidArgumentError, match="max_length"):
        embed([[1, 2, 3, 4]])
