"""A stream of batches for each core. Each takes sentences from one queue, longest first, as it has room."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from padless.data.tokenizer import Tokenizer
from padless.tasks.model import LONGEST_TEXT
from padless.tasks.translate.search import Request, Search, Stepper, beam_search
from padless.tasks.translate.sentences import halve, join_sentences
from padless.tasks.translate.settings import TranslatorSettings
from padless.torch.running import Runner

CHARACTERS_FOR_A_STREAM = 200  # less text is done before another thread has started
CHARACTERS_FOR_A_ROW = 43  # bounds what is encoded at once, when lines are long


@dataclass
class Translation:
    choices: list[str]  # best first
    was_split: bool
    was_cut: bool


@dataclass
class Streams:
    runner: Runner
    tokenizer: Tokenizer
    habits: TranslatorSettings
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
