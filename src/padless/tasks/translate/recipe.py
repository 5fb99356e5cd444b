"""A translator's size and recipe, from how much text there is and how much arithmetic the budget buys."""

import math
from dataclasses import asdict, replace
from typing import Any

from padless.core.errors import PadlessError
from padless.core.settings import TransformerSettings
from padless.data.tokenizer import SMALLEST_VOCABULARY
from padless.torch.machine import Machine
from padless.training.job import Recipe
from padless.training.options import SIZES, Options

# d_model, d_ff, encoder layers, decoder layers. A shallow decoder costs little quality and translates faster.
SHAPES = [
    (64, 192, 2, 2),
    (96, 256, 2, 2),
    (128, 384, 3, 2),
    (192, 512, 3, 2),
    (256, 512, 4, 2),
    (384, 1024, 6, 3),
    (512, 2048, 6, 3),
]
TOKENS_SEEN_PER_WEIGHT = 2.5  # a model that the budget can show fewer is too large
WEIGHTS_PER_TOKEN_OF_DATA = 10  # and so is one with more
EPOCHS_WITHOUT_A_BUDGET = 40
EPOCHS_REMEMBERED = 5  # weight decay forgets a step after this many; it curbs overfitting better than dropout
SHAPE_OPTIONS = *SIZES, "activation", "gated", "positions"


def choose_vocab_size(characters: int) -> int:
    return min(max(64 * round(3 * math.sqrt(characters) / 64), 2 * SMALLEST_VOCABULARY), 32_000)


def operations_per_second(machine: Machine) -> float:
    """Roughly, in training. It is not measured, so that the same command picks the same model."""
    if machine.device != "cpu":
        return 5e12
    return machine.threads * (3e11 if machine.precision == "bfloat16" else 8e10)


def choose(
    options: Options,
    machine: Machine,
    vocab_size: int,
    source_tokens: int,
    target_tokens: int,
    start: TransformerSettings | None,
) -> tuple[TransformerSettings, Recipe]:
    """`start` is the shape of a model that training goes on from."""

    def tokens_seen(settings: TransformerSettings) -> float:
        if options.steps is not None:
            return options.steps * (options.batch_tokens or 2048)
        if options.minutes is None:
            return EPOCHS_WITHOUT_A_BUDGET * target_tokens
        per_token = 6 * settings.matrix_weights() * (1 + source_tokens / target_tokens) / 2
        return 60 * options.minutes * operations_per_second(machine) / per_token

    if start is None:
        shapes = [_shape(size, vocab_size, options) for size in SHAPES]
        settings = shapes[0]
        for larger in shapes[1:]:
            most = min(
                tokens_seen(larger) / TOKENS_SEEN_PER_WEIGHT, WEIGHTS_PER_TOKEN_OF_DATA * target_tokens
            )
            settings = larger if larger.matrix_weights() <= most else settings
    else:
        settings = start

    seen = tokens_seen(settings)
    # Each doubling of the passes over the data, past a few, calls for more noise.
    repetition = max(0.0, math.log2(seen / target_tokens / 4))
    batch_tokens = 2 ** round(math.log2(min(max(math.sqrt(seen), 512), 32_768, max(target_tokens / 8, 128))))
    learning_rate = options.learning_rate or 0.008 * math.sqrt(128 / settings.d_model) * (
        0.25 if start else 1
    )
    steps_in_an_epoch = target_tokens / (options.batch_tokens or batch_tokens)
    recipe = {
        "batch_tokens": batch_tokens,
        "learning_rate": learning_rate,
        "weight_decay": 0.01
        if start
        else min(1 / (learning_rate * EPOCHS_REMEMBERED * steps_in_an_epoch), 0.5),
        "label_smoothing": 0.1,
        "subword_dropout": min(0.025 * repetition, 0.1),
        "seed": options.seed,
    }
    recipe = {
        name: float(f"{value:.3g}") if isinstance(value, float) else value for name, value in recipe.items()
    }
    dropout = round(min(0.035 * repetition, 0.2), 2) if options.dropout is None else options.dropout
    return replace(settings, dropout=dropout), Recipe(**recipe | options.pick(*recipe))


def check_shape(options: Options, start: TransformerSettings | None) -> TransformerSettings:
    """The least that these options ask for; refuses impossible ones before any data is read."""
    if start is None:
        return _shape(SHAPES[0], options.vocab_size or SMALLEST_VOCABULARY, options)
    for name, value in options.pick(*SHAPE_OPTIONS).items():
        if value != asdict(start)[name]:
            raise PadlessError(f"{name} cannot be {value}: the model to start from has {asdict(start)[name]}")
    return start


def _shape(size: tuple[int, int, int, int], vocab_size: int, options: Options) -> TransformerSettings:
    d_model, d_ff, encoder_layers, decoder_layers = size
    if options.d_model is not None:
        d_model, d_ff = options.d_model, options.d_model * d_ff // d_model
    elif options.num_heads is not None:
        d_model += -d_model % (2 * options.num_heads)
    heads = max(count for count in range(1, min(max(4, d_model // 64), 64) + 1) if d_model % count == 0)
    chosen: dict[str, Any] = {
        "d_model": d_model,
        "d_ff": d_ff,
        "num_heads": heads,
        "encoder_layers": encoder_layers,
        "decoder_layers": decoder_layers,
        "positions": "sinusoidal" if d_model // (options.num_heads or heads) % 2 else "rotary",
    }
    return TransformerSettings(
        **chosen | options.pick(*SHAPE_OPTIONS) | {"vocab_size": vocab_size}, norm_first=True
    )
