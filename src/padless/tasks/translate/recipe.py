"""A translator's size and recipe, from how much text there is and how much arithmetic the budget buys."""

import math

from padless.data.tokens.tokenizer import SMALLEST_VOCABULARY
from padless.model.settings import TransformerSettings
from padless.runtime.machine import Machine
from padless.training import sizing
from padless.training.options import Options
from padless.training.recipe import Recipe

# d_model, d_ff, encoder layers, decoder layers. A shallow decoder costs little quality and translates faster.
SHAPES = [
    (64, 192, 2, 2),
    (96, 256, 2, 2),
    (128, 384, 3, 2),
    (128, 512, 4, 2),
    (192, 512, 3, 2),
    (256, 512, 4, 2),
    (384, 1024, 6, 3),
    (512, 2048, 6, 3),
]
TOKENS_SEEN_PER_WEIGHT = 2.5  # a model that the budget can show fewer is too large
WEIGHTS_PER_TOKEN_OF_DATA = 10  # and so is one with more


def choose_vocab_size(characters: float) -> int:
    return min(max(64 * round(3 * math.sqrt(characters) / 64), 2 * SMALLEST_VOCABULARY), 32_000)


def shapes(options: Options, vocab_size: int) -> list[TransformerSettings]:
    """Those to choose from, smallest first."""
    return [
        sizing.shape_of(
            TransformerSettings,
            options,
            d_model,
            d_ff,
            encoder_layers=encoder_layers,
            decoder_layers=decoder_layers,
            vocab_size=vocab_size,
        )
        for d_model, d_ff, encoder_layers, decoder_layers in SHAPES
    ]


def choose(
    options: Options,
    machine: Machine,
    vocab_size: int,
    source_tokens: int,
    target_tokens: int,
    start: TransformerSettings | None,
) -> tuple[TransformerSettings, Recipe]:
    """`start` is the shape of a model that training goes on from."""

    def tokens_seen(shape: TransformerSettings) -> float:
        weights = shape.matrix_weights() * (1 + source_tokens / target_tokens) / 2
        return sizing.tokens_seen(options, machine, target_tokens, weights)

    shape, *larger = [start] if start else shapes(options, vocab_size)
    for other in larger:
        most = min(tokens_seen(other) / TOKENS_SEEN_PER_WEIGHT, WEIGHTS_PER_TOKEN_OF_DATA * target_tokens)
        if other.matrix_weights() <= most:
            shape = other

    seen = tokens_seen(shape)
    batch_tokens = sizing.power_of_two(min(max(math.sqrt(seen), 512), 32_768, max(target_tokens / 8, 128)))
    if start:
        recipe = sizing.recipe_of(
            options, target_tokens, batch_tokens=batch_tokens, **sizing.fine_tuning(start)
        )
        return sizing.with_dropout(shape, options, start.dropout), recipe
    # Each doubling of the passes over the data, past a few, calls for more noise.
    repetition = max(0.0, math.log2(seen / target_tokens / 4))
    recipe = sizing.recipe_of(
        options,
        target_tokens,
        batch_tokens=batch_tokens,
        learning_rate=0.008 * math.sqrt(128 / shape.d_model),
        subword_dropout=min(0.025 * repetition, 0.1),
        gradient_sample=0.1,
    )
    return sizing.with_dropout(shape, options, min(0.035 * repetition, 0.2)), recipe
