"""One checkpoint, two frameworks: the same names, outputs, gradients and attention weights."""

import inspect
import tempfile

import numpy as np
import pytest
import tensorflow as tf
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import padless.keras
import padless.torch
from padless.checkpoint import KINDS
from padless.keras.saving import checkpoint_weights, named_weights, turned

WIDTH, VOCABULARY = 12, 11
SIZES = {"d_model": WIDTH, "vocab_size": VOCABULARY, "d_ff": 10}
OPTIONS = {
    "num_heads": st.sampled_from([1, 2, 3]),
    "num_layers": st.integers(1, 2),
    "encoder_layers": st.integers(1, 2),
    "decoder_layers": st.integers(1, 2),
    "activation": st.sampled_from(["relu", "gelu", "silu"]),
    "positions": st.sampled_from(["sinusoidal", "learned", "rotary", "none"]),
    "max_length": st.sampled_from([None, 6]),
    "padding_id": st.sampled_from([0, 3, None]),
    "output_width": st.none(),
    "norm_epsilon": st.sampled_from([1e-6, 1e-5, 0.1]),
    "dropout": st.sampled_from([0.0, 0.5]),
    "attention_dropout": st.sampled_from([0.0, 0.5]),
    **{
        name: st.just(size)
        for name, size in {"patches": 3, "patch_features": 4, "history": 5, "horizon": 2}.items()
    },
    "token_types": st.sampled_from([0, 2]),
    "pooling": st.sampled_from(["mean", "first", "max", "none"]),
    "pooler": st.sampled_from(["tanh", "relu", "none"]),
    "labels": st.sampled_from([(), ("a", "b", "c")]),
    **dict.fromkeys(["scaled", "normed", "unit_length", "share_embeddings", "output_bias"], st.booleans()),
    **dict.fromkeys(["gated", "rotary", "norm_first", "cross_attention", "tie_embeddings"], st.booleans()),
} | {name: st.just(size) for name, size in SIZES.items()}
LAYERS = [name for name in KINDS if name in padless.torch.__all__]
WHOLE_MODELS = "Transformer", "TextEncoder", "SeriesEncoder"


def any_options(kind):
    """An option that is missing from OPTIONS fails here, so the sweep cannot fall behind."""
    return st.fixed_dictionaries({name: OPTIONS[name] for name in KINDS[kind].__dataclass_fields__})


def twins(kind, options):
    """A PyTorch layer, and the Keras layer that opens its checkpoint."""
    torch.manual_seed(0)
    theirs = getattr(padless.torch, kind)(**options).eval()
    for weight in theirs.state_dict().values():
        weight += 0.05 * torch.randn_like(weight)  # so that biases and norms count too
    with tempfile.TemporaryDirectory() as folder:
        padless.torch.save(theirs, folder)
        return padless.keras.load(folder), theirs


def inputs_for(kind, options, rng):
    queries, keys = rng.integers(1, 7, 2)

    def vectors(length):
        return rng.standard_normal((2, length, WIDTH), np.float32)

    def mask(length):
        shape = [None, (2, length), (2, queries, length), (1, queries, length)][rng.integers(4)]
        return shape and rng.random(shape) < 0.6

    if kind in ("Transformer", "TokenEmbedding"):
        ids = [rng.integers(5, size=(2, length)) for length in (keys, queries)]
        return ids if kind == "Transformer" else ids[:1], {}
    if kind == "SeriesEncoder":
        return [rng.standard_normal(shape, np.float32) for shape in ((2, 3, 4), (2, 5))], {}
    if kind == "TextEncoder":
        ids = rng.integers(5, size=(2, keys))
        ids[:, 0] = 1  # a text starts with a real token
        return [ids, rng.integers(2, size=ids.shape)], {}
    if kind == "MultiHeadAttention":
        arguments = {"mask": mask(keys), "causal": bool(rng.integers(2))}
        return [vectors(queries), vectors(keys), vectors(keys)], arguments
    if kind.startswith("Decoder") and options["cross_attention"]:
        return [vectors(queries), vectors(keys)], {"target_mask": mask(queries), "memory_mask": mask(keys)}
    if kind.startswith("Decoder"):
        return [vectors(queries)], {"target_mask": mask(queries)}
    return [vectors(queries)], {"mask": mask(queries)} if kind.startswith("Encoder") else {}


@pytest.mark.parametrize("kind", LAYERS)
@settings(max_examples=8)
@given(data=st.data(), seed=st.integers(0, 2**16))
def test_outputs_gradients_and_attention_weights_agree(kind, data, seed):
    options, rng = data.draw(any_options(kind)), np.random.default_rng(seed)
    ours, theirs = twins(kind, options)
    arrays, arguments = inputs_for(kind, options, rng)
    their_inputs = [torch.tensor(array, requires_grad=array.dtype == np.float32) for array in arrays]
    their_arguments = {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in arguments.items()}
    expected = theirs(*their_inputs, **their_arguments)
    expected = torch.cat(expected, 1) if kind == "SeriesEncoder" else expected
    # At a text's padding Keras's encoder gives zeros, which nothing reads.
    real = arrays[0] != options["padding_id"] if kind == "TextEncoder" else None
    compared = real if real is not None and expected.ndim == 3 else ...
    expected = expected[compared]
    direction = rng.standard_normal(expected.shape, np.float32)
    expected.backward(torch.tensor(direction))

    inputs, weights = [tf.constant(array) for array in arrays], dict(named_weights(ours))
    vectors = [x for x in inputs if x.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(vectors)
        found = ours(inputs) if kind in WHOLE_MODELS else ours(*inputs, **arguments)
        found = tf.concat(found, 1) if kind == "SeriesEncoder" else found[compared]
    of_vectors, of_weights = tape.gradient(found, (vectors, weights), tf.constant(direction))

    assert_allclose(found, expected.detach(), atol=1e-5, rtol=0)
    for gradient, x in zip(of_vectors, their_inputs, strict=False):
        assert_allclose(gradient, x.grad, atol=1e-4, rtol=0)
    for name, weight in theirs.named_parameters():
        gradient = turned(weights[name], tf.convert_to_tensor(of_weights[name]).numpy())
        assert_allclose(gradient, weight.grad, atol=1e-4, rtol=0, err_msg=name)
    if hasattr(theirs, "attention_weights"):
        with torch.no_grad():
            expected = theirs.attention_weights(*their_inputs[:2], **their_arguments)
        found = ours.attention_weights(*arrays[:2], **arguments)
        as_numpy = tf.nest.map_structure(lambda x: x if x is None else x.numpy(), (found, expected))
        if real is not None:
            as_numpy = [[layer.swapaxes(1, 2)[real] for layer in side] for side in as_numpy]
        torch.testing.assert_close(*as_numpy, atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", LAYERS)
@settings(max_examples=5)
@given(data=st.data())
def test_weights_have_the_same_names_and_shapes_and_come_back_unchanged(kind, data):
    ours, theirs = twins(kind, data.draw(any_options(kind)))
    shapes = {name: weight.shape for name, weight in checkpoint_weights(ours).items()}
    assert shapes == {name: weight.shape for name, weight in theirs.state_dict().items()}
    assert len({weight.path for _, weight in named_weights(ours).items()}) == len(shapes)
    with tempfile.TemporaryDirectory() as folder:
        padless.keras.save(ours, folder)
        back = padless.torch.load(folder)
    assert back.settings == theirs.settings
    torch.testing.assert_close(back.state_dict(), theirs.state_dict(), atol=0, rtol=0)


def test_both_frameworks_offer_the_same_names_and_arguments():
    assert padless.keras.__all__ == padless.torch.__all__
    for name in padless.torch.__all__:
        ours, theirs = (getattr(package, name) for package in (padless.keras, padless.torch))
        ours, theirs = (
            list(inspect.signature(f.__init__ if name in KINDS else f).parameters) for f in (ours, theirs)
        )
        assert [argument for argument in ours if argument != "seed"] == theirs


def test_sinusoids_agree_far_from_the_start():
    tables = [package.sinusoidal_positions(2048, 7) for package in (padless.keras, padless.torch)]
    assert_allclose(*tables, atol=1e-5)


def test_a_damaged_checkpoint_is_refused(tmp_path):
    padless.keras.save(padless.keras.FeedForward(4, 6), tmp_path)
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace('"d_ff": 6', '"d_ff": 5'))
    with pytest.raises(padless.PadlessError, match=r"contract.weight is \(4, 6\), but .* \(4, 5\)"):
        padless.keras.load(tmp_path)


def test_saving_replaces_a_model_only_when_told_to(tmp_path):
    first, second = padless.keras.FeedForward(4, 6), padless.keras.FeedForward(4, 6)
    padless.keras.save(first, tmp_path)
    with pytest.raises(padless.PadlessError, match="not empty"):
        padless.keras.save(second, tmp_path)
    padless.keras.save(second, tmp_path, overwrite=True)
    assert_array_equal(padless.keras.load(tmp_path).expand.kernel, second.expand.kernel)
