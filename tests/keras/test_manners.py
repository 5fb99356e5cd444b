"""What a Keras user expects of any layer."""

import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import padless.keras
from padless.keras import (
    Decoder,
    DecoderLayer,
    Encoder,
    EncoderLayer,
    FeedForward,
    MultiHeadAttention,
    TokenEmbedding,
    Transformer,
)

TINY = {"d_model": 8, "num_heads": 2, "d_ff": 12, "encoder_layers": 1, "decoder_layers": 1}
SOURCE = np.array([[5, 9, 2, 0], [3, 4, 6, 7]], np.int32)
TARGET, LABELS = np.array([[1, 8, 0], [1, 3, 4]], np.int32), np.array([[8, 2, 0], [3, 4, 2]], np.int32)
OTHER_SIZES = np.array([[4, 0], [0, 0], [6, 5]], np.int32), np.ones((3, 5), np.int32)


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_keras_file_of_every_layer_loads_in_a_new_process_without_torch(tmp_path):
    source, target = keras.Input((None,), dtype="int32"), keras.Input((None,), dtype="int32")
    embedding = TokenEmbedding(10, 8, positions="learned", max_length=6)
    memory = Encoder(2, 8, 2, 12, norm_first=True)(EncoderLayer(8, 2, 12, rotary=True)(embedding(source)))
    x = Decoder(1, 8, 2, 12)(DecoderLayer(8, 2, 12, cross_attention=False)(embedding(target)), memory)
    x = FeedForward(8, 12, gated=True)(MultiHeadAttention(8, 2, dropout=0.1)(x, memory))
    logits = Transformer(10, **TINY, tie_embeddings=False)((source, target))
    model = keras.Model([source, target], keras.layers.Concatenate()([x, logits]))
    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "case.npz", source=SOURCE, target=TARGET, output=model([SOURCE, TARGET]))
    script = """if True:
        import sys, warnings, numpy, keras, padless.keras
        warnings.simplefilter("error", UserWarning)
        model, case = keras.saving.load_model(sys.argv[1]), numpy.load(sys.argv[2])
        print(abs(model([case["source"], case["target"]]) - case["output"]).numpy().max())
        assert "torch" not in sys.modules
    """
    assert float(python("-c", script, tmp_path / "model.keras", tmp_path / "case.npz")) < 1e-6


def test_importing_without_the_extra_says_what_to_install():
    with pytest.raises(AssertionError, match=r"pip install '\.\[keras\]'"):
        python("-c", "import sys; sys.modules['keras'] = None; import padless.keras")


@pytest.mark.slow
@pytest.mark.parametrize("back_end", ["jax", "torch"])
def test_other_back_ends(back_end, tmp_path):
    model = Transformer(10, **TINY, positions="rotary", attention_dropout=0.1)
    padless.keras.save(model, tmp_path / "model")
    logits = model((SOURCE, TARGET))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)(LABELS, logits)
    np.savez(tmp_path / "case.npz", source=SOURCE, target=TARGET, labels=LABELS, logits=logits, loss=loss)
    script = Path(__file__).with_name("back_end_smoke.py")
    assert python(script, tmp_path, KERAS_BACKEND=back_end).strip() == back_end


def test_config_keeps_the_options_and_the_policy():
    layer = Decoder(2, 8, 2, 12, gated=True, dtype="mixed_float16", name="mine", trainable=False)
    twin = Decoder.from_config(layer.get_config())
    assert (twin.settings, twin.name, twin.trainable_weights) == (layer.settings, "mine", [])
    assert twin.layers[1].feed_forward.gate.compute_dtype == "float16"


def test_summary_counts_the_weights_before_any_call(capsys):
    model = Transformer(10, **TINY)
    model.summary(expand_nested=True, line_length=120)
    assert f"Total params: {sum(weight.size for weight in model.get_weights()):,}" in capsys.readouterr().out
    assert model.count_params() > model.settings.matrix_weights()


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_fit_learns_ignores_padding_and_goes_on_after_loading(tmp_path):
    model = Transformer(10, **TINY, dropout=0.0)
    model.compile(keras.optimizers.Adam(0.02), metrics=["accuracy"])
    log_probabilities = keras.ops.log_softmax(model((SOURCE, TARGET))).numpy()
    by_hand = -np.take_along_axis(log_probabilities, LABELS[..., None], -1)[LABELS > 0].mean()
    history = model.fit((SOURCE, TARGET), LABELS, epochs=30, verbose=0).history
    assert history["loss"][0] == pytest.approx(by_hand, abs=1e-5)
    assert history["accuracy"][-1] == 1
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert int(loaded.optimizer.iterations) == 30
    assert_allclose(loaded((SOURCE, TARGET)), model((SOURCE, TARGET)))


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.embedding, self.encoder = TokenEmbedding(10, 8), Encoder(1, 8, 2, 12, attention_dropout=0.1)
        self.pool, self.head = keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(2, dtype="float32")

    def call(self, ids, training=None):
        return self.head(self.pool(self.encoder(self.embedding(ids))))


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("policy", "jit_compile"),
    [
        ("mixed_float16", False),
        ("mixed_bfloat16", False),
        pytest.param("float32", True, marks=pytest.mark.slow),
    ],
)
def test_a_subclassed_model_fits_a_dataset_of_varying_lengths(policy, jit_compile):
    keras.config.set_dtype_policy(policy)
    try:
        model = Subclassed()
    finally:
        keras.config.set_dtype_policy("float32")
    rows = tf.ragged.constant([[5, 9, 2], [3], [5, 9], [3, 4]])
    batches = tf.data.Dataset.from_tensor_slices((rows, [0, 1, 0, 1])).batch(2)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.02), loss, jit_compile=jit_compile)
    dataset = batches.map(lambda ids, labels: (ids.to_tensor(), labels)).repeat(10)
    losses = model.fit(dataset, epochs=2, shuffle=False, verbose=0).history["loss"]
    assert losses[1] < min(losses[0], 0.2)


@pytest.mark.parametrize(
    ("positions", "jit_compile"), [("learned", False), ("rotary", False), ("rotary", True)]
)
def test_one_trace_serves_every_batch_and_length(positions, jit_compile):
    model, ids = Transformer(10, **TINY, positions=positions), tf.TensorSpec((None, None), "int32")
    traced = tf.function(model, input_signature=[(ids, ids)], jit_compile=jit_compile)
    for pair in (SOURCE, TARGET), OTHER_SIZES:
        assert_allclose(traced(pair), model(pair), atol=1e-5)


@pytest.mark.slow
def test_saved_model_export(tmp_path):
    model = Transformer(10, **TINY)
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    for pair in (SOURCE, TARGET), OTHER_SIZES:
        assert_allclose(served.serve(pair), model(pair), atol=1e-5)
