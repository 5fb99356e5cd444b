"""Running a text encoder on every core."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import numpy as np
import torch
from msgspec import Meta, Struct

from padless.core import wiring
from padless.core.errors import PadlessError
from padless.core.packing import Packed, Packing
from padless.data.pairs import check_inputs, tidy
from padless.data.spelling import spell
from padless.data.tokenizer import Text
from padless.tasks.attention import Attention, check_drawable, stacked, tidied
from padless.tasks.model import LONGEST_TEXT, TaskModel, Troubles
from padless.training.data import split_evenly

TOKENS_AT_ONCE, TOKENS_AT_ONCE_ON_A_GPU = 384, 32_768
VALUES_AT_ONCE = 2**17  # a narrow model takes more tokens, or Python would be most of its time
FEWEST_TOKENS_FOR_A_THREAD = 32
CHARACTERS_IN_A_TOKEN = 4


class Habits(Struct, kw_only=True, frozen=True):
    longest: Annotated[int, Meta(gt=4)] = LONGEST_TEXT
    int8_keeps_score: bool = False
    # A classifier's:
    takes_pairs: bool | None = None  # None where it is not known
    columns: list[str] = []  # that it was trained on: the texts', then the label's
    temperature: Annotated[float, Meta(gt=0)] = 1.0  # divides the logits, to make the probabilities honest
    labels_exclude: bool = True  # each other
    # A tagger's:
    outside_bias: float = 0.0  # added to the logit of "O", to balance precision and recall


class EncoderModel(TaskModel):
    habits_kind = Habits

    @property
    def longest(self) -> int:
        """The most tokens that the model is given at once."""
        return min(self.habits.longest, self.settings.max_length or self.habits.longest)

    @property
    def takes_types(self) -> bool:
        """Whether token types tell it the texts of a pair apart."""
        return self.settings.token_types > 1

    def attention(self, text: Text) -> Attention:
        """What each layer and head attends to in a text, or in a pair of texts."""
        (text,) = check_inputs([text])
        self._check_pairs([text])
        text = tidied(text, "text") if isinstance(text, str) else [tidied(one, "text") for one in text]
        ids, types, _ = self.tokenizer.marked([text], sys.maxsize)
        check_drawable("text", len(ids.ids), self.longest)
        weights = self.plain_network().attention_weights(
            torch.tensor(ids.ids[None]), torch.tensor(types[None]) if self.takes_types else None
        )
        tokens = {"encoder": spell(self.tokenizer, ids.ids.tolist())}
        return Attention({"encoder": stacked(weights)}, tokens, tokens)

    def run(self, ids: Packed, types: np.ndarray | None = None) -> np.ndarray:
        """The outputs for one packed batch."""
        put, packing = self.runner.put, Packing(ids.offsets, ids.offsets)
        types = put(types) if types is not None and self.takes_types else None
        return self.runner.get(
            wiring.text_encoder(self.runner.model, put(ids.ids), packing, put(ids.positions), types)
        )

    def in_batches(
        self, work: Callable[[list[Any]], Any], items: Sequence[Any], tokens: Sequence[float]
    ) -> list[Any]:
        """`work` on runs of the items, which have about these many tokens, in order and on every core."""
        on_a_cpu = max(TOKENS_AT_ONCE, VALUES_AT_ONCE // self.settings.d_model)
        at_once = on_a_cpu if self.machine.device == "cpu" else TOKENS_AT_ONCE_ON_A_GPU
        weights = np.array(tokens, np.float64)
        threads = int(min(self.threads, len(items), weights.sum() // FEWEST_TOKENS_FOR_A_THREAD))
        if threads <= 1 and weights.sum() <= at_once:
            return [work(list(items))] if items else []
        count = max(threads, 1) * int(weights.sum() // (max(threads, 1) * at_once) + 1)
        runs = [
            list(items[run[0] : run[-1] + 1])
            for run in split_evenly(np.arange(len(items)), weights, count)
            if len(run)
        ]
        with ThreadPoolExecutor(max(threads, 1)) as pool:
            return list(pool.map(work, runs))

    def outputs(self, blocks: Iterable[Sequence[Text]], strict: bool) -> Iterator[np.ndarray]:
        """A row for each text or pair, block by block. The caller is told of any that had to be cut."""
        troubles, count = Troubles("input", strict), 0
        width = len(self.settings.labels) or self.settings.d_model

        def work(texts: list[Text]) -> tuple[np.ndarray, list[bool]]:
            tidy_texts = [tidy(text) if isinstance(text, str) else tuple(map(tidy, text)) for text in texts]
            ids, types, were_cut = self.tokenizer.marked(tidy_texts, self.longest)
            return self.run(ids, types), were_cut

        for block in blocks:
            self._check_pairs(block)
            characters = [len(text) if isinstance(text, str) else sum(map(len, text)) for text in block]
            done = self.in_batches(
                work, block, [min(2 + n / CHARACTERS_IN_A_TOKEN, self.longest) for n in characters]
            )
            for was_cut in (was_cut for _, were_cut in done for was_cut in were_cut):
                count += 1
                if was_cut:
                    troubles.note(count, f"cut to the model's limit of {self.longest} tokens")
            yield np.concatenate([np.zeros((0, width), np.float32), *(rows for rows, _ in done)])
        troubles.warn()

    def _check_pairs(self, texts: Sequence[Text]) -> None:
        pairs = self.habits.takes_pairs
        if pairs is not None and any(isinstance(text, str) == pairs for text in texts):
            raise PadlessError(f"this model was trained on {'pairs of texts' if pairs else 'single texts'}")
