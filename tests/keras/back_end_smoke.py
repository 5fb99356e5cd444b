"""Run by `test_manners` under another back end, on a model and its results from TensorFlow."""

import sys
from pathlib import Path

import keras
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import padless.keras

folder = Path(sys.argv[1])
model, case = padless.keras.load(folder / "model"), np.load(folder / "case.npz")
inputs, labels = (case["source"], case["target"]), case["labels"]
model.compile(keras.optimizers.SGD(0.1))
assert_allclose(model.predict(inputs, verbose=0), case["logits"], atol=1e-5)

# The mask travels under tracing too.
pooled = keras.Sequential([model.embedding, model.encoder, keras.layers.GlobalAveragePooling1D()])
assert_allclose(*(pooled.predict(case["source"][:1, :length], verbose=0) for length in (3, 4)), atol=1e-5)

model.fit(inputs, labels, epochs=10, verbose=0)
assert model.evaluate(inputs, labels, verbose=0) < 0.8 * case["loss"]
padless.keras.save(model, folder / "trained")
for pair in zip(padless.keras.load(folder / "trained").get_weights(), model.get_weights(), strict=True):
    assert_array_equal(*pair)
print(keras.backend.backend())
