"""A stream of batches for each core. Each takes sentences from one queue, longest first, as it has room."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import Annotated

from msgspec import Meta, Struct

from padless.core.checkpoint import CONFIG, Folder, damaged
from padless.data.tokenizer import Tokenizer
from padless.tasks.model import LONGEST_TEXT
from padless.tasks.translate.penalties import Penalties
from padless.tasks.translate.search import Request, Search, Stepper, beam_search
from padless.tasks.translate.sentences import halve, join_sentences
from padless.torch.running import Runner

CHARACTERS_FOR_A_STREAM = 200  # less text is done before another thread has started
CHARACTERS_FOR_A_ROW = 43  # bounds what is encoded at once, when lines are long
MOST_TOKENS = 10**9  # bounds every count, so that no sum overflows in a kernel

TokenId = Annotated[int, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0, le=MOST_TOKENS)]


class Habits(Struct, kw_only=True, frozen=True):
    """What a translator's training data looked like. The defaults serve a model trained elsewhere."""

    sentence_rules: str | None = None  # whose rules split a line into sentences, if any
    # A sentence of more tokens is translated in parts.
    longest_source: Annotated[int, Meta(gt=1, le=MOST_TOKENS)] = LONGEST_TEXT
    # Output stops at `output_ratio` tokens for each of the source's, and `output_slack` more.
    output_ratio: Annotated[float, Meta(ge=0, le=MOST_TOKENS)] = 2.0
    output_slack: Annotated[int, Meta(gt=0, le=MOST_TOKENS)] = 64
    int8_keeps_score: bool = False
    # An imported model's generation settings:
    beam: Annotated[int, Meta(gt=0, le=256)] = 5
    length_penalty: Annotated[float, Meta(ge=0, le=5)] = 1.0
    shortest_output: Count = 1
    no_repeat_ngram: Count = 0
    first_id: TokenId | None = None  # that every output starts with
    other_end_ids: tuple[TokenId, ...] = ()  # besides the tokenizer's
    banned_ids: tuple[TokenId, ...] = ()
    banned_first_ids: tuple[TokenId, ...] = ()
    banned_phrases: tuple[Annotated[tuple[TokenId, ...], Meta(min_length=2)], ...] = ()
    repetition_penalty: Annotated[float, Meta(ge=0.001, le=1000)] = 1.0
    renormalise: bool = False
    marks_source: bool = False  # with what its tokenizer puts before a text

    def source_start(self, tokenizer: Tokenizer) -> list[int]:
        return tokenizer.marks.before if self.marks_source else []

    def check_fits(self, vocab_size: int, folder: Folder) -> None:
        """Kernels do not check their indices, so every id must be a row of the model."""
        named = [self.first_id or 0, *self.other_end_ids, *self.banned_ids, *self.banned_first_ids]
        if (largest := max(chain(named, *self.banned_phrases))) >= vocab_size:
            raise damaged(f"{folder}/{CONFIG}", f"it names token {largest}, and the model has {vocab_size}")
        if len(set(self.banned_ids)) >= vocab_size - 2:  # padding and the start are banned too
            raise damaged(f"{folder}/{CONFIG}", "it bans every token")

    def added_to(self, search: Search) -> Search:
        """The search with the model's own bans, ends and penalties."""
        penalties = Penalties(
            self.repetition_penalty, self.banned_phrases, self.banned_first_ids, self.renormalise
        )
        return replace(
            search,
            banned=tuple(sorted({*search.banned, *self.banned_ids})),
            other_end_ids=tuple(sorted(set(self.other_end_ids) - {search.end_id})),
            penalties=None if penalties == Penalties() else penalties,
        )


@dataclass
class Translation:
    choices: list[str]  # best first
    was_split: bool
    was_cut: bool


@dataclass
class Streams:
    runner: Runner
    tokenizer: Tokenizer
    habits: Habits
    threads: int

    def __post_init__(self) -> None:
        self.habits.check_fits(self.runner.model.settings.vocab_size, "the model")

    def translate(self, sentences: Sequence[str], search: Search, choices: int = 1) -> list[Translation]:
        search = self.habits.added_to(search)
        waiting = sorted(range(len(sentences)), key=lambda number: len(sentences[number]))
        count = max(1, min(self.threads, len(sentences), sum(map(len, sentences)) // CHARACTERS_FOR_A_STREAM))
        fair_share, lock = -(-len(sentences) // count), threading.Lock()
        done: dict[int, Translation] = {}

        def take(most: int) -> list[int]:
            with lock:
                if waiting:
                    fitting = CHARACTERS_FOR_A_ROW * search.rows // (1 + len(sentences[waiting[-1]]))
                    most = min(most, fair_share, 1 + fitting)
                return [waiting.pop() for _ in range(min(most, len(waiting)))]

        def stream() -> None:
            parts: dict[int, range] = {}  # each sentence's request keys
            requests: list[Request] = []

            def more(most: int) -> list[Request]:
                if not requests:
                    numbers = take(most)
                    for number, ids in zip(
                        numbers, self.tokenizer.encode([sentences[n] for n in numbers]), strict=True
                    ):
                        sources = self._fitting(sentences[number], ids)
                        first = parts[next(reversed(parts))].stop if parts else 0
                        parts[number] = range(first, first + len(sources))
                        requests.extend(map(self._request, parts[number], sources))
                return [requests.pop() for _ in range(min(most, len(requests)))]

            found = beam_search(Stepper(self.runner), more, search)
            for number, keys in parts.items():
                ranks = range(min(choices, *(len(found[key]) for key in keys)))
                texts = [
                    join_sentences(self.tokenizer.decode(found[key][rank].ids for key in keys))
                    for rank in ranks
                ]
                done[number] = Translation(texts, len(keys) > 1, any(found[key][0].is_cut for key in keys))

        with ThreadPoolExecutor(count) as pool:
            others = [pool.submit(stream) for _ in range(count - 1)]
            try:
                stream()
            finally:
                with lock:  # after Ctrl-C, the other streams end with what they hold
                    waiting.clear()
            for other in others:
                other.result()
        return [done[number] for number in range(len(sentences))]

    def _fitting(self, text: str, ids: list[int]) -> list[list[int]]:
        """The text's ids, in parts if the model has never seen so many."""
        room = min(self.habits.longest_source, self._max_length) - len(
            self.habits.source_start(self.tokenizer)
        )
        if len(ids) < room or len(text) == 1:
            return [ids]
        halves = halve(text)
        return [
            part
            for pair in zip(halves, self.tokenizer.encode(halves), strict=True)
            for part in self._fitting(*pair)
        ]

    def _request(self, key: int, ids: list[int]) -> Request:
        longest = int(self.habits.output_ratio * len(ids)) + self.habits.output_slack
        source = [*self.habits.source_start(self.tokenizer), *ids, self.tokenizer.end_id]
        return Request(key, source, min(longest, self._max_length - 1))

    @property
    def _max_length(self) -> int:
        return self.runner.model.settings.max_length or 4 * LONGEST_TEXT
