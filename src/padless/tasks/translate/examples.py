"""Pairs of token sequences, and the loss that a translator learns from."""

from typing import Any

import numpy as np

from padless.core import wiring
from padless.core.packing import Packed, Packing, offsets_of
from padless.data.tokenizer import Tokenizer
from padless.torch.running import Runner
from padless.training.job import Recipe

ROUND_TOKENS_TO = 32  # oneDNN compiles a kernel for each new size


def to_arrays(sources: Packed, targets: Packed, tokenizer: Tokenizer) -> dict[str, np.ndarray]:
    """What `Pairs` is built from. Every sequence ends with the end token."""
    return {
        "source_ids": sources.ids,
        "source_offsets": sources.offsets,
        "target_ids": targets.ids,
        "target_offsets": targets.offsets,
        "special": np.array([tokenizer.padding_id, tokenizer.start_id]),
        "halves": tokenizer.halves(),
    }


def split_subwords(packed: Packed, halves: np.ndarray, rate: float, noise: np.random.Generator) -> Packed:
    """Undo the last merge of some tokens, so that the model learns how words are spelled."""
    split = (noise.random(len(packed.ids)) < rate) & (halves[packed.ids, 0] >= 0)
    starts = offsets_of(1 + split)
    ids = np.repeat(packed.ids, 1 + split)
    ids[starts[:-1][split, None] + [0, 1]] = halves[packed.ids[split]]
    return Packed(ids, starts[packed.offsets])


class Pairs:
    def __init__(self, arrays: dict[str, np.ndarray], recipe: Recipe) -> None:
        self.sources = Packed(arrays["source_ids"], arrays["source_offsets"])
        self.targets = Packed(arrays["target_ids"], arrays["target_offsets"])
        self.padding_id, self.start_id = arrays["special"].tolist()
        self.halves, self.recipe = arrays["halves"], recipe
        self.sizes = self.targets.lengths
        self.costs = self.sources.lengths + self.sizes

    def loss(self, runner: Runner, chosen: np.ndarray, noise: np.random.Generator | None) -> tuple[Any, int]:
        model, put = runner.model, runner.put
        sides = self.sources.take(chosen), self.targets.take(chosen)
        if noise is not None and self.recipe.subword_dropout:
            split = [split_subwords(side, self.halves, self.recipe.subword_dropout, noise) for side in sides]
            if max(side.lengths.max() for side in split) <= (model.settings.max_length or np.inf):
                sides = split[0], split[1]
        source, labels = (side.filled(ROUND_TOKENS_TO, self.padding_id) for side in sides)
        previous = np.roll(labels.ids, 1)
        previous[labels.offsets[:-1]] = self.start_id

        own, cross = Packing(labels.offsets, labels.offsets), Packing(labels.offsets, source.offsets)
        memory = wiring.encode(
            model, put(source.ids), Packing(source.offsets, source.offsets), put(source.positions)
        )
        decoded = wiring.decode(model, put(previous), memory, own, cross, put(labels.positions))
        loss = wiring.output_table(model).loss(
            decoded, put(labels.ids), self.padding_id, self.recipe.label_smoothing
        )
        return loss, int(labels.offsets[-1])
