"""A decoding loop for each core. Each takes sentences from one queue, longest first, as it has room."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from padless.data.tokens.tokenizer import Tokenizer
from padless.host.threads import together
from padless.model.settings import TransformerSettings
from padless.runtime.beam_search import BeamSearch, Finished, Hypothesis, Search
from padless.runtime.decoding import Decoding, Request
from padless.runtime.machine import Machine
from padless.runtime.runner import Runner
from padless.tasks.model import LONGEST_TEXT
from padless.tasks.translate.sentences import halve, join_sentences
from padless.tasks.translate.settings import TranslatorSettings

CHARACTERS_FOR_A_STREAM = 200  # less text is done before another thread has started
CHARACTERS_FOR_A_ROW = 43  # bounds what is encoded at once, when lines are long
REFILL_BELOW = 0.75  # of the rows. Encoding a few sentences at a time would be slow
CACHE_BYTES, CACHE_BYTES_ON_A_GPU = 2**30, 2**32  # that the requests under way in one loop may come to need


@dataclass
class Translation:
    choices: list[str]  # best first
    was_split: bool
    was_cut: bool


class Queue:
    """The sentences that no loop has taken yet."""

    def __init__(self, sentences: Sequence[str], loops: int, characters_at_once: int) -> None:
        self.sentences, self.characters_at_once = sentences, characters_at_once
        self.waiting = sorted(range(len(sentences)), key=lambda number: len(sentences[number]))
        self.fair_share, self.lock = -(-len(sentences) // loops), threading.Lock()

    def take(self, most: int) -> list[int]:
        with self.lock:
            if not self.waiting:
                return []
            fitting = 1 + self.characters_at_once // (1 + len(self.sentences[self.waiting[-1]]))
            return [self.waiting.pop() for _ in range(min(most, fitting, self.fair_share, len(self.waiting)))]

    def clear(self) -> None:
        with self.lock:
            self.waiting.clear()


class Streams:
    def __init__(
        self, runner: Runner, tokenizer: Tokenizer, settings: TranslatorSettings, machine: Machine
    ) -> None:
        self.runner, self.tokenizer, self.settings = runner, tokenizer, settings
        shape: TransformerSettings = runner.model.settings
        self.vocab_size, self.max_length = shape.vocab_size, shape.max_length or 4 * LONGEST_TEXT
        self.source_start = settings.source_start(tokenizer)
        self.threads = machine.threads if machine.device == "cpu" else 1
        token_bytes = 2 * shape.decoder_layers * shape.d_model * (4 if machine.precision == "float32" else 2)
        self.most_tokens = (CACHE_BYTES if machine.device == "cpu" else CACHE_BYTES_ON_A_GPU) // token_bytes

    def translate(self, sentences: Sequence[str], search: Search, choices: int = 1) -> list[Translation]:
        loops = max(1, min(self.threads, len(sentences), sum(map(len, sentences)) // CHARACTERS_FOR_A_STREAM))
        queue = Queue(sentences, loops, CHARACTERS_FOR_A_ROW * search.rows)
        done: dict[int, Translation] = {}

        def stream() -> None:
            parts: dict[int, range] = {}
            found = dict(self._decode(queue, search, parts))
            for number, keys in parts.items():
                done[number] = self._translation([found[key] for key in keys], choices)

        together(stream, loops, stop=queue.clear)
        return [done[number] for number in range(len(sentences))]

    def _decode(self, queue: Queue, search: Search, parts: dict[int, range]) -> Iterator[Finished]:
        """Keep one loop full until the queue is empty. `parts` gets each sentence's request keys."""
        decoding = Decoding(self.runner, BeamSearch(search, self.vocab_size))
        ready: list[Request] = []
        under_way: dict[int, int] = {}  # how many tokens each request may come to hold
        while True:
            if decoding.rows <= REFILL_BELOW * search.rows and (ready or queue.waiting):
                # A request starts with one row, and on average has fewer than its beam.
                most = max(1, int((search.rows - decoding.rows) / search.beam**0.5))
                ready = ready or self._requests(queue, most, search, parts)
                if admitted := self._admit(ready, most, under_way):
                    decoding.add(admitted)
            if not decoding.rows:
                return
            for finished in decoding.step():
                del under_way[finished.key]
                yield finished

    def _requests(self, queue: Queue, most: int, search: Search, parts: dict[int, range]) -> list[Request]:
        numbers = queue.take(most)
        texts = [queue.sentences[number] for number in numbers]
        key = parts[next(reversed(parts))].stop if parts else 0
        requests = []
        for number, text, whole in zip(numbers, texts, self.tokenizer.encode(texts), strict=True):
            sources = self._fitting(text, whole)
            parts[number] = range(key, key + len(sources))
            for ids in sources:
                longest = int(self.settings.output_ratio * len(ids)) + self.settings.output_slack
                source = [*self.source_start, *ids, self.tokenizer.end_id]
                requests.append(Request(key, source, search.prompt, min(longest, self.max_length - 1)))
                key += 1
        return requests

    def _admit(self, ready: list[Request], most: int, under_way: dict[int, int]) -> list[Request]:
        """Take as many as the cache has room for. An empty cache has room for one of any size."""
        admitted: list[Request] = []
        held = sum(under_way.values())
        while ready and len(admitted) < most:
            tokens = len(ready[-1].source) + ready[-1].longest
            if under_way and held + tokens > self.most_tokens:
                break
            held += tokens
            under_way[ready[-1].key] = tokens
            admitted.append(ready.pop())
        return admitted

    def _fitting(self, text: str, ids: list[int]) -> list[list[int]]:
        """The text's ids, in parts if the model has never seen so many."""
        room = min(self.settings.longest_source, self.max_length) - len(self.source_start)
        if len(ids) < room or len(text) == 1:
            return [ids]
        halves = halve(text)
        encoded = zip(halves, self.tokenizer.encode(halves), strict=True)
        return [part for half, half_ids in encoded for part in self._fitting(half, half_ids)]

    def _translation(self, parts: list[list[Hypothesis]], choices: int) -> Translation:
        ranks = range(min(choices, *map(len, parts)))
        texts = [join_sentences(self.tokenizer.decode(part[rank].ids for part in parts)) for rank in ranks]
        return Translation(texts, was_split=len(parts) > 1, was_cut=any(part[0].is_cut for part in parts))
