"""Token sequences with a label for each, or for each token, and the loss that an encoder learns from."""

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from padless.model import wiring
from padless.model.packing import ROUND_TOKENS_TO, Packed, offsets_of
from padless.runtime.runner import Runner
from padless.training.data import split_subwords
from padless.training.recipe import Recipe

NO_LABEL = -1


class LabelledTokens:
    """From arrays of `ids`, `lengths`, `types`, `labels` and the tokenizer's `halves`."""

    def __init__(self, arrays: dict[str, np.ndarray], recipe: Recipe) -> None:
        offsets = offsets_of(arrays["lengths"])
        self.ids, self.types = Packed(arrays["ids"], offsets), Packed(arrays["types"], offsets)
        self.labels, self.halves, self.recipe = arrays["labels"], arrays["halves"], recipe
        self.sizes = self.costs = arrays["lengths"]

    def loss(
        self, runner: Runner, chosen: np.ndarray, noise: np.random.Generator | None
    ) -> tuple[Tensor, int]:
        """Cross-entropy to learn from. To validate on, the expected number of mistakes.

        An encoder's cross-entropy on new texts starts to rise while its accuracy is still improving.
        """
        model, put, recipe = runner.model, runner.put, self.recipe
        settings, ids, types = model.settings, self.ids.take(chosen), self.types.take(chosen).ids
        by_token = settings.pooling == "none"
        labels = Packed(self.labels, self.ids.offsets).take(chosen).ids if by_token else self.labels[chosen]
        if noise is not None and recipe.subword_dropout:
            for _ in range(2):  # twice, to reach small pieces of long words
                ids, pieces = split_subwords(
                    ids, self.halves, recipe.subword_dropout, noise, settings.max_length
                )
                types = np.repeat(types, pieces)
                if by_token:
                    labels, whole = np.full(len(types), NO_LABEL), labels
                    labels[np.cumsum(pieces) - pieces] = whole
        if noise is not None:
            hidden = noise.random(len(types)) < recipe.token_dropout
            ids = Packed(np.where(hidden, settings.padding_id, ids.ids), ids.offsets)

        ids = ids.filled(ROUND_TOKENS_TO, settings.padding_id)
        types = np.pad(types, (0, len(ids.ids) - len(types)))
        if settings.token_types <= 1:
            types = np.zeros_like(types)
        logits = wiring.text_encoder(model, put(ids.ids), ids.layout, put(ids.positions), put(types))
        known = np.flatnonzero(labels != NO_LABEL)
        logits, right = logits[put(known)].float(), put(labels[known]).long()
        if noise is None:
            return (1 - logits.softmax(-1).gather(1, right[:, None])).sum(), len(known)
        loss = F.cross_entropy(logits, right, reduction="sum", label_smoothing=recipe.label_smoothing)
        return loss, len(known)
