"""Training a text encoder with a head, from scratch or from a pretrained one."""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from typing import Any, TypeVar

import numpy as np

from padless.checkpoint import Checkpoint, Config
from padless.data.files.arrays import Arrays
from padless.data.files.spool import Example, Spool
from padless.data.tokens.tokenizer import SMALLEST_VOCABULARY, Tokenizer
from padless.errors import PadlessError, collect_notices
from padless.model.settings import Pooling, TextEncoderSettings
from padless.runtime.machine import int8_is_right
from padless.tasks.encoding.examples import LabelledTokens
from padless.tasks.encoding.model import EncoderModel
from padless.tasks.model import LONGEST_TEXT
from padless.torch.text_encoder import TextEncoder
from padless.training import sizing
from padless.training.data import sample_texts
from padless.training.recipe import Recipe
from padless.training.session import Session

Model = TypeVar("Model", bound=EncoderModel)

SHAPES = [(64, 128, 2), (128, 256, 2), (256, 512, 3), (384, 1024, 4)]  # d_model, d_ff, layers
TOKENS_SEEN_PER_WEIGHT, WEIGHTS_PER_TOKEN_OF_DATA = 10, 8
INT8_MAY_LOSE = 0.005  # of the task's score
SUGGESTED = {"mean": "sentence-transformers/all-MiniLM-L6-v2", "none": "google-bert/bert-base-cased"}


class EncoderRun:
    """`pooling` is "mean" to label texts and "none" to label tokens."""

    def __init__(self, run: Session, pooling: Pooling) -> None:
        self.run, self.pooling = run, pooling
        if run.options.decoder_layers is not None:
            raise PadlessError("decoder_layers does not apply: this model is an encoder alone")
        run.check_memory(self._shape(SHAPES[0], run.options.vocab_size or SMALLEST_VOCABULARY))

    def prepare(self, examples: Spool, texts_of: Callable[[Example], Iterable[str]]) -> None:
        """Open the model to start from, or learn a vocabulary from the examples' texts."""
        run, self.start, self.longest = self.run, self.run.open_start("TextEncoder"), 512
        if self.start is not None:
            limits = self.start.settings.max_length, self.start.config.task.get("longest"), LONGEST_TEXT
            self.longest = min(filter(None, limits))
        if tokenizer := run.known_tokenizer(self.start):
            self.tokenizer = tokenizer
            return
        run.say(f"From scratch. A pretrained encoder usually does better: --from {SUGGESTED[self.pooling]}")
        texts, characters = sample_texts(examples, texts_of)
        size = run.options.vocab_size or min(max(round(12 * math.sqrt(characters)), 512), 16_000)
        self.tokenizer = Tokenizer.train(texts, size, lowercase=self.pooling != "none")

    def in_order(self, labels: list[str]) -> list[str]:
        """That of the model to start from, if it has the same ones, so that its head is kept."""
        known = list(self.start.settings.labels) if self.start else []
        return known if sorted(known) == sorted(labels) else labels

    def fit(
        self,
        kind: type[Model],
        labels: list[str],
        arrays: tuple[Arrays, Arrays],
        task: dict[str, Any],
        judge: Callable[[Model, bool, bool], dict[str, Any]],
        facts: dict[str, Any],
    ) -> Model:
        """`judge(model, tune, briefly)` scores on validation data, the main score first.

        With `tune` it first fits the settings that follow from validation data.
        """
        run, valid_tokens = self.run, len(arrays[1]["ids"])
        saved, recipe = (self._fine_tuning if self.start else self._from_scratch)(labels, arrays[0])
        self.tokenizer.attach(saved)
        saved.config.task = task | {"longest": self.longest}
        halves = self.tokenizer.halves() if recipe.subword_dropout else np.zeros(0)

        def assess(valid_loss: float | None) -> tuple[Model, dict[str, Any]]:
            where: dict[str, Any] = {"device": run.machine.device, "threads": run.machine.threads}
            with collect_notices():  # cut texts were told of when they were read
                model = kind(saved, **where)
                scores = judge(model, True, valid_loss is None)
                main, score = next(iter(scores.items()))
                if int8_is_right() and run.machine.device == "cpu":
                    fast = kind(saved, precision="int8", **where)
                    scores[f"{main}_int8"] = judge(fast, False, valid_loss is None)[main]
                    saved.config.task["int8_keeps_score"] = scores[f"{main}_int8"] >= score - INT8_MAY_LOSE
            return kind(saved, **where), facts | {f"valid_{name}": value for name, value in scores.items()}

        shape = saved.settings
        # Two validations, two runs to judge it, and moving the weights about.
        operations = 2 * shape.encoder_layers * shape.layer_weights() * valid_tokens * 3.5
        seconds = 1.5 + operations / sizing.operations_per_second(run.machine) + 6e-8 * shape.matrix_weights()
        arrays = arrays[0] | {"halves": halves}, arrays[1] | {"halves": halves}
        return run.fit(LabelledTokens, saved, recipe, arrays, assess, seconds)

    def _shape(self, size: tuple[int, int, int], vocab_size: int, **others: Any) -> TextEncoderSettings:
        d_model, d_ff, layers = size
        options = self.run.options
        return sizing.shape_of(
            TextEncoderSettings,
            options,
            d_model,
            d_ff,
            encoder_layers=layers,
            vocab_size=vocab_size,
            **others,
        )

    def _from_scratch(self, labels: list[str], arrays: Arrays) -> tuple[Checkpoint, Recipe]:
        tokens, texts, pairs = len(arrays["ids"]), len(arrays["lengths"]), arrays["types"].any()
        run = self.run
        head = {"labels": labels, "pooling": self.pooling, "token_types": 2 if pairs else 0}
        shapes = [self._shape(size, self.tokenizer.vocab_size, **head) for size in SHAPES]
        shape = shapes[0]
        for larger in shapes[1:]:
            weights = larger.encoder_layers * larger.layer_weights()
            seen = sizing.tokens_seen(run.options, run.machine, tokens, weights)
            if weights <= min(seen / TOKENS_SEEN_PER_WEIGHT, WEIGHTS_PER_TOKEN_OF_DATA * tokens):
                shape = larger
        recipe = sizing.recipe_of(
            run.options,
            tokens,
            batch_tokens=sizing.power_of_two(min(max(tokens / 50, 256), 4096)),
            learning_rate=0.004 * math.sqrt(128 / shape.d_model),
            # Nearly all words are "O", so with smoothing an untrained tagger has the best validation loss.
            label_smoothing=0.0 if self.pooling == "none" else 0.1,
            weight_decay=0.15,
            subword_dropout=0.12,
            token_dropout=min((tokens / texts / 32) ** 3, 0.5),  # a short text cannot spare a word
        )
        return run.new_checkpoint(TextEncoder, sizing.with_dropout(shape, run.options, 0.2)), recipe

    def _fine_tuning(self, labels: list[str], arrays: Arrays) -> tuple[Checkpoint, Recipe]:
        assert self.start is not None
        run, before, tokens = self.run, self.start.settings, len(arrays["ids"])
        shape, weights = before, self.start.weights
        if before.labels != tuple(labels) or (before.pooling == "none") != (self.pooling == "none"):
            pooling = before.pooling if self.pooling != "none" and before.pooling != "none" else self.pooling
            plain = replace(before, pooler="none", unit_length=False, output_width=None)
            shape = replace(plain, labels=tuple(labels), pooling=pooling)
            weights = {name: w for name, w in weights.items() if not name.startswith(("head.", "pooler."))}
            head = np.random.default_rng(run.options.seed).normal(0, 0.02, (len(labels), shape.d_model))
            weights |= {
                "head.weight": head.astype(np.float32),
                "head.bias": np.zeros(len(labels), np.float32),
            }
        shape = sizing.with_dropout(replace(shape, attention_dropout=0.0), run.options, before.dropout)
        recipe = sizing.recipe_of(
            run.options,
            tokens,
            batch_tokens=sizing.power_of_two(
                min(max(tokens / 50, 128), 512 * max(run.machine.threads, 2), 2048)
            ),
            label_smoothing=0.0 if self.pooling == "none" else 0.1,
            **sizing.fine_tuning(shape),
        )
        return Checkpoint(Config(kind="TextEncoder", settings=asdict(shape)), weights), recipe
