"""A new task in one file: a number for each text, such as a rating.

    python examples/new_task.py ratings.csv model

It gets budgets, resuming, big files, torchrun and the fast paths from `padless.training`.
"""

import sys
from functools import partial

import numpy as np

from padless import Tokenizer
from padless.data.texts.labelled import stream_labelled
from padless.model import wiring
from padless.model.packing import ROUND_TOKENS_TO, Packed, offsets_of
from padless.model.settings import TextEncoderSettings
from padless.tasks.encoding.model import EncoderModel
from padless.torch import TextEncoder
from padless.training import session, sizing
from padless.training.data import held_out, sample_texts


class Ratings:
    """A set of examples: how large each is, and the loss on any of them."""

    def __init__(self, arrays, recipe):
        self.ids, self.ratings = Packed(arrays["ids"], offsets_of(arrays["lengths"])), arrays["ratings"]
        self.sizes = self.costs = arrays["lengths"]

    def loss(self, runner, chosen, noise):
        ids, put = self.ids.take(chosen).filled(ROUND_TOKENS_TO, 0), runner.put
        found = wiring.text_encoder(runner.model, put(ids.ids), ids.layout, put(ids.positions))
        return (found[:, 0].float() - put(self.ratings[chosen])).square().sum(), len(chosen)


class Rater(EncoderModel):
    """The model that users hold."""

    verb = "rate"

    def rate(self, texts):
        return np.concatenate(list(self.outputs([texts], strict=False)))[:, 0]


def work(table, run):
    """From the user's file to a model and its score."""
    name, _, rows = stream_labelled(table, encoding=run.encoding)
    texts = run.spool("training", name, rows)
    is_held = held_out(texts, run.options.seed)
    tokenizer = run.known_tokenizer(None) or Tokenizer.train(
        sample_texts(texts, lambda pair: pair[:1])[0], 4000
    )

    def encode(lines, examples):
        ids, _, _ = tokenizer.marked([text for text, _ in examples], 512)
        return {"ids": ids.ids, "lengths": ids.lengths, "ratings": np.float32([one for _, one in examples])}

    arrays = run.encode(texts.take(~is_held), texts.take(is_held), encode, tokenizer)
    others = {"encoder_layers": 2, "vocab_size": tokenizer.vocab_size, "labels": ["rating"]}
    saved = run.new_checkpoint(
        TextEncoder, sizing.shape_of(TextEncoderSettings, run.options, 64, 128, **others)
    )
    saved.config.task_name = Rater.verb  # or an encoder with a label would open as a classifier
    tokenizer.attach(saved)
    recipe = sizing.recipe_of(run.options, len(arrays[0]["ids"]), batch_tokens=1024, learning_rate=0.005)

    def assess(valid_loss):
        return Rater(saved), {"valid_mse": valid_loss}

    return run.fit(Ratings, saved, recipe, arrays, assess, seconds_to_finish=1)


def main(table, out, **options):
    return session.train(Rater, partial(work, table), out=out, **options)


if __name__ == "__main__":
    print(main(*sys.argv[1:]).card)
