"""An encoder over windows of a price series, in Keras.

    python examples/prices_keras.py prices.csv --column Close

The file has a header, then one row for each step, oldest first. From a window of returns the model guesses
the next return and its spread. It is scored on the last fifth of the series, against the guess that the
price stays where it is with the spread that it always had. Expect to gain on the spread, if on anything.
"""

import argparse
import csv
from pathlib import Path

import keras
import numpy as np
from keras import ops

from padless.keras import Encoder, sinusoidal_positions


def surprise(actual, guess):
    """Negative log-likelihood under a Laplace distribution. A guess is its centre and its log spread."""
    return ops.abs(actual - guess[:, :1]) * ops.exp(-guess[:, 1:]) + guess[:, 1:]


def main(file, column="Close", window=32, epochs=10, d_model=32):
    with file.open(newline="", encoding="utf-8") as rows:
        returns = np.diff(np.log([float(row[column]) for row in csv.DictReader(rows)]))
    cut = len(returns) * 4 // 5
    returns = (returns / np.abs(returns[:cut]).mean()).astype("float32")  # scaled by the past alone
    windows = np.lib.stride_tricks.sliding_window_view(returns, window + 1)[..., None]
    past, future = windows[: cut - window], windows[cut - window :]

    # Numbers need no token embedding: a dense layer widens each step, and positions are added by hand.
    steps = keras.Input((window, 1))
    x = keras.layers.Dense(d_model)(steps) + sinusoidal_positions(window, d_model)
    x = Encoder(num_layers=2, d_model=d_model, num_heads=4, d_ff=2 * d_model)(x)
    x = keras.layers.GlobalAveragePooling1D()(x)
    model = keras.Model(steps, keras.layers.Dense(2, kernel_initializer="zeros")(x))
    model.compile(keras.optimizers.Adam(5e-4), surprise)
    model.fit(past[:, :-1], past[:, -1], batch_size=64, epochs=epochs, verbose=2)

    guesses, actual = model.predict(future[:, :-1], verbose=0), future[:, -1]
    return [float(ops.mean(surprise(actual, guess))) for guess in (guesses, np.zeros_like(guesses))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--column", default="Close")
    keras.utils.set_random_seed(0)
    learned, naive = main(**vars(parser.parse_args()))
    print(f"surprise, where lower is better: model {learned:.3f}, no change {naive:.3f}")
