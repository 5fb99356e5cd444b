"""Train a translator with Keras's `fit`, then run it from the command line.

    python examples/translate_keras.py train.en train.de en-de
    echo "A dog runs." | padless translate en-de

Line n of the first file translates to line n of the second.
"""

import argparse
from pathlib import Path

import keras

from padless import Tokenizer
from padless.keras import Transformer, save


def main(source, target, folder, epochs=6, d_model=128, batch=64):
    sources, targets = (path.read_text("utf-8").splitlines() for path in (source, target))
    tokenizer = Tokenizer.train(sources + targets, vocab_size=4000)
    model = Transformer(
        tokenizer.vocab_size,
        d_model=d_model,
        num_heads=4,
        d_ff=4 * d_model,
        encoder_layers=2,
        decoder_layers=1,
        norm_first=True,
    )
    rate = keras.optimizers.schedules.CosineDecay(4e-3, epochs * -(-len(sources) // batch))
    model.compile(keras.optimizers.Adam(rate), metrics=["accuracy"])  # the loss defaults to cross-entropy
    model.fit(*tokenizer.pairs(sources, targets), batch_size=batch, epochs=epochs, verbose=2)
    save(model, folder, tokenizer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "source", "target", "folder":
        parser.add_argument(name, type=Path)
    parser.add_argument("--epochs", type=int, default=6)
    keras.utils.set_random_seed(0)
    main(**vars(parser.parse_args()))
