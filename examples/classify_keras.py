"""A text classifier from padless's Keras layers.

    python examples/classify_keras.py train.csv test.csv

Each file has a header, then rows of a text and its label, as Banking77 does.
"""

import argparse
import csv
from pathlib import Path

import keras
import numpy as np

from padless import Tokenizer
from padless.keras import Encoder, TokenEmbedding

BATCH = 64


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        _header, *rows = csv.reader(file)
    return [text.lower() for text, _ in rows], [label for _, label in rows]


def main(train, test, epochs=12, d_model=128):
    (texts, labels), (test_texts, test_labels) = read(train), read(test)
    classes, numbers = np.unique(labels, return_inverse=True)
    tokenizer = Tokenizer.train(texts, vocab_size=2000)

    # The embedding marks the padding. The encoder skips it, and the pooling leaves it out.
    model = keras.Sequential(
        [
            keras.Input((None,), dtype="int32"),
            TokenEmbedding(tokenizer.vocab_size, d_model, dropout=0.3),
            Encoder(num_layers=2, d_model=d_model, num_heads=4, d_ff=2 * d_model, norm_first=True),
            keras.layers.GlobalAveragePooling1D(),
            keras.layers.Dense(len(classes)),
        ]
    )
    rate = keras.optimizers.schedules.CosineDecay(3e-3, epochs * -(-len(texts) // BATCH))
    loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1)
    model.compile(keras.optimizers.AdamW(rate, weight_decay=0.1), loss, metrics=["accuracy"])
    model.fit(tokenizer.batch(texts), keras.utils.to_categorical(numbers), BATCH, epochs, verbose=2)

    predicted = classes[model.predict(tokenizer.batch(test_texts), verbose=0).argmax(-1)]
    return np.mean(predicted == test_labels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    keras.utils.set_random_seed(0)
    print(f"accuracy {main(**vars(parser.parse_args())):.4f}")
