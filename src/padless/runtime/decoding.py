"""The one decoding loop. Requests join at any time, and each step gives the news of those under way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from padless.model import wiring
from padless.model.cache import Cache
from padless.model.layouts import PackedLayout
from padless.model.packing import Packed
from padless.runtime.runner import Runner

Event = TypeVar("Event")
Event_co = TypeVar("Event_co", covariant=True)


class Request(NamedTuple):
    key: int  # names it in the events
    source: Sequence[int]  # what the encoder reads
    prompt: Sequence[int]  # what the decoder starts from: one token or more
    longest: int  # tokens of output after the start token, the end not counted


@dataclass(slots=True)
class NextTokens:
    """What the model expects after each row's newest token."""

    runner: Runner
    outputs: object  # the decoder's, on the back end

    def best(self, count: int, banned: np.ndarray, normalise: bool) -> tuple[np.ndarray, np.ndarray]:
        """The best logits but the banned, or if normalised their log-probabilities; and their ids."""
        runner = self.runner
        scores, ids = runner.model.output_table.best(self.outputs, count, runner.put(banned), normalise)
        return runner.get(scores), runner.get(ids)

    def logits(self) -> np.ndarray:
        return self.runner.get(self.runner.model.output_table.scores(self.outputs))


class Strategy(Protocol[Event_co]):
    """Chooses the tokens. It starts with a row for each request, and may branch rows or drop them."""

    def add(self, requests: Sequence[Request]) -> None: ...
    def advance(self, expected: NextTokens) -> tuple[np.ndarray | None, np.ndarray, Sequence[Event_co]]:
        """For each row that goes on, the row that it grew from and its new token; and what happened.

        The first may be None if every row goes on in its place.
        """


class Decoding(Generic[Event]):
    """It belongs to one thread. A model can serve many."""

    def __init__(self, runner: Runner, strategy: Strategy[Event]) -> None:
        self.runner, self.strategy, self.cache = runner, strategy, Cache()
        self.newest = np.zeros(0, np.int64)  # each row's last token, which the model has yet to read

    @property
    def rows(self) -> int:
        return len(self.newest)

    def add(self, requests: Sequence[Request]) -> None:
        """Read the sources, and all but the last token of the prompts, each in one pass."""
        model, put, cache = self.runner.model, self.runner.put, self.cache
        sources = Packed.of([request.source for request in requests])
        prompts = Packed.of([request.prompt[:-1] for request in requests])
        assert cache.memory is not None
        cache.memory.add_rows(sources.lengths)
        cache.target.add_rows(prompts.lengths)
        with self.runner.running():
            memory = wiring.encode(model, put(sources.ids), sources.layout, put(sources.positions))
            model.decoder.remember(memory, cache.memory)
            if len(prompts.ids):
                own = PackedLayout(prompts.offsets, prompts.offsets, cache.target)
                cross = PackedLayout(prompts.offsets, sources.offsets)
                wiring.decode(model, put(prompts.ids), memory, own, cross, put(prompts.positions))
        self.newest = np.concatenate([self.newest, [request.prompt[-1] for request in requests]])
        self.strategy.add(requests)

    def step(self) -> Sequence[Event]:
        """One more token for every row."""
        model, put = self.runner.model, self.runner.put
        with self.runner.running():
            x = wiring.target_embedding(model)(put(self.newest), put(self.cache.target.lengths))
            expected = NextTokens(self.runner, wiring.decoder_step(model.decoder, x, self.cache))
            parents, self.newest, events = self.strategy.advance(expected)
        if parents is not None:
            self.cache.select(parents)
        return events
