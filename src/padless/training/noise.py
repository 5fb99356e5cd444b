"""Small random changes to token sequences, which keep a model from learning them by heart."""

import numpy as np

from padless.core.packing import Packed, offsets_of


def split_subwords(
    packed: Packed, halves: np.ndarray, rate: float, noise: np.random.Generator, longest: int | None
) -> tuple[Packed, np.ndarray]:
    """Undo the last merge of some tokens, so that a model learns how words are spelled.

    Also gives how many tokens each has become. Nothing is split if a sequence would pass `longest`.
    """
    split = (noise.random(len(packed.ids)) < rate) & (halves[packed.ids, 0] >= 0)
    starts = offsets_of(1 + split)
    ids = np.repeat(packed.ids, 1 + split)
    ids[starts[:-1][split, None] + [0, 1]] = halves[packed.ids[split]]
    longer = Packed(ids, starts[packed.offsets])
    fits = longest is None or longer.lengths.max() <= longest
    return (longer, 1 + split) if fits else (packed, np.ones_like(packed.ids))
