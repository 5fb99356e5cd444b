"""Pairs of token sequences, and the loss that a translator learns from."""

import numpy as np
from torch import Tensor

from padless.data.files.arrays import Arrays
from padless.data.tokens.tokenizer import Tokenizer
from padless.model import wiring
from padless.model.layouts import PackedLayout
from padless.model.packing import ROUND_TOKENS_TO, Packed, offsets_of
from padless.runtime.runner import Runner
from padless.training.data import split_subwords
from padless.training.recipe import Recipe


def vocabulary_arrays(tokenizer: Tokenizer) -> Arrays:
    return {"special": np.array([tokenizer.padding_id, tokenizer.start_id]), "halves": tokenizer.halves()}


class Pairs:
    """From `corpus.pair_encoder`'s arrays and the vocabulary's. Every sequence ends with the end token."""

    def __init__(self, arrays: Arrays, recipe: Recipe) -> None:
        self.sources = Packed(arrays["source_ids"], offsets_of(arrays["source_lengths"]))
        self.targets = Packed(arrays["target_ids"], offsets_of(arrays["target_lengths"]))
        self.padding_id, self.start_id = arrays["special"].tolist()
        self.halves, self.recipe = arrays["halves"], recipe
        self.sizes = arrays["target_lengths"]
        self.costs = arrays["source_lengths"] + self.sizes

    def loss(
        self, runner: Runner, chosen: np.ndarray, noise: np.random.Generator | None
    ) -> tuple[Tensor, int]:
        model, put = runner.model, runner.put
        sides = self.sources.take(chosen), self.targets.take(chosen)
        if noise is not None and self.recipe.subword_dropout:
            noisy = self.halves, self.recipe.subword_dropout, noise, model.settings.max_length
            sides = split_subwords(sides[0], *noisy)[0], split_subwords(sides[1], *noisy)[0]
        source, labels = (side.filled(ROUND_TOKENS_TO, self.padding_id) for side in sides)
        previous = np.roll(labels.ids, 1)
        previous[labels.offsets[:-1]] = self.start_id

        own, cross = labels.layout, PackedLayout(labels.offsets, source.offsets)
        memory = wiring.encode(model, put(source.ids), source.layout, put(source.positions))
        decoded = wiring.decode(model, put(previous), memory, own, cross, put(labels.positions))
        loss = model.output_table.loss(decoded, put(labels.ids), self.padding_id, self.recipe.label_smoothing)
        return loss, int(labels.offsets[-1])
