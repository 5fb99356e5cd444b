"""Running a text encoder on every core."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Annotated, TypeVar

import numpy as np
from msgspec import Meta, Struct

from padless.data.texts.in_memory import Text
from padless.data.texts.inputs import Source
from padless.data.texts.pairs import tidy
from padless.data.tokens.spelling import spell
from padless.errors import PadlessError
from padless.host.threads import map_in_threads
from padless.model.packing import Packed
from padless.numpy.models import TextEncoder
from padless.tasks.attention import Attention, check_drawable, only_input, tidied
from padless.tasks.model import LONGEST_TEXT, TaskModel, Troubles

Item = TypeVar("Item")
Result = TypeVar("Result")

TOKENS_AT_ONCE, TOKENS_AT_ONCE_ON_A_GPU = 384, 32_768
VALUES_AT_ONCE = 2**17  # a narrow model takes more tokens, or Python would be most of its time
FEWEST_TOKENS_FOR_A_THREAD = 32
CHARACTERS_IN_A_TOKEN = 4


class EncoderTaskSettings(Struct, kw_only=True, frozen=True):
    """What the folder of any text encoder says about how to run it."""

    longest: Annotated[int, Meta(gt=4)] = LONGEST_TEXT  # tokens
    int8_keeps_score: bool = False


class EncoderModel(TaskModel):
    task_settings_type = EncoderTaskSettings
    fine_tunes_in_int8 = True

    @property
    def longest(self) -> int:
        """The most tokens that the model is given at once."""
        return min(self.task_settings.longest, self.settings.max_length or self.task_settings.longest)

    @property
    def width(self) -> int:
        """How many numbers it gives for each text or token."""
        return self.settings.outputs

    @property
    def takes_types(self) -> bool:
        """Whether token types tell it the texts of a pair apart."""
        return self.settings.token_types > 1

    def attention(self, text: Source) -> Attention:
        """What each layer and head attends to in a text, or in a pair of texts."""
        text = only_input(text)
        self.check_inputs([text])
        text = tidied(text, "text") if isinstance(text, str) else [tidied(one, "text") for one in text]
        ids, types, _ = self.tokenizer.marked([text], sys.maxsize)
        check_drawable("text", len(ids.ids), self.longest)
        network = self.exact_network()
        assert isinstance(network, TextEncoder)
        weights = network.attention_weights(ids, types if self.takes_types else None)
        tokens = {"encoder": spell(self.tokenizer, ids.ids.tolist())}
        return Attention({"encoder": np.concatenate(weights)}, tokens, tokens)

    def run(self, ids: Packed, types: np.ndarray | None = None) -> np.ndarray:
        """The outputs for one packed batch."""
        return self.runner.encode_texts(ids, types if self.takes_types else None)

    def in_batches(
        self, work: Callable[[list[Item]], Result], items: Sequence[Item], tokens: Sequence[float]
    ) -> list[Result]:
        """`work` on runs of the items, which have about these many tokens, in order and on every core."""
        on_a_cpu = max(TOKENS_AT_ONCE, VALUES_AT_ONCE // self.settings.d_model)
        at_once = on_a_cpu if self.machine.device == "cpu" else TOKENS_AT_ONCE_ON_A_GPU
        weights = np.array(tokens, np.float64)
        threads = int(min(self.threads, len(items), weights.sum() // FEWEST_TOKENS_FOR_A_THREAD))
        if threads <= 1 and weights.sum() <= at_once:
            return [work(list(items))] if items else []
        count = max(threads, 1) * int(weights.sum() // (max(threads, 1) * at_once) + 1)
        # Each item goes to the run that its middle token falls in.
        cuts = np.searchsorted(np.cumsum(weights) - weights / 2, np.arange(1, count) * weights.sum() / count)
        runs = [list(items[first:end]) for first, end in pairwise([0, *cuts, len(items)]) if first < end]
        return map_in_threads(work, runs, threads)

    def all_outputs(self, texts: Sequence[Text], strict: bool) -> np.ndarray:
        (rows,) = self.outputs([texts], strict)
        return rows

    def outputs(self, blocks: Iterable[Sequence[Text]], strict: bool) -> Iterator[np.ndarray]:
        """A row for each text or pair, block by block. The caller is told of any that had to be cut."""
        troubles, count = Troubles("input", strict), 0

        def work(texts: list[Text]) -> tuple[np.ndarray, list[bool]]:
            tidy_texts = [tidy(text) if isinstance(text, str) else tuple(map(tidy, text)) for text in texts]
            ids, types, were_cut = self.tokenizer.marked(tidy_texts, self.longest)
            return self.run(ids, types), were_cut

        for block in blocks:
            self.check_inputs(block)
            characters = [len(text) if isinstance(text, str) else sum(map(len, text)) for text in block]
            done = self.in_batches(
                work, block, [min(2 + n / CHARACTERS_IN_A_TOKEN, self.longest) for n in characters]
            )
            for was_cut in (was_cut for _, were_cut in done for was_cut in were_cut):
                count += 1
                if was_cut:
                    troubles.note(count, f"cut to the model's limit of {self.longest} tokens")
            yield np.concatenate([np.zeros((0, self.width), np.float32), *(rows for rows, _ in done)])
        troubles.warn()

    def check_inputs(self, texts: Sequence[Text]) -> None:
        """Refuses pairs, or single texts, if the model cannot read them."""
        labels_whole_texts = self.settings.labels and self.settings.pooling != "none"
        if not labels_whole_texts and not all(isinstance(text, str) for text in texts):
            raise PadlessError(f"a model for `padless {self.verb}` takes single texts, and was given a pair")
