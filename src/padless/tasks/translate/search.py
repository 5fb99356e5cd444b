"""Beam search over a changing crowd of sentences: finished ones leave, and waiting ones take their rows."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from padless.core import wiring
from padless.core.cache import Cache
from padless.core.packing import Packed, Packing
from padless.kernels.beams import LENGTH, SENTENCE, advance
from padless.torch.running import Runner


@dataclass(frozen=True)
class Search:
    start_id: int
    end_id: int
    banned: tuple[int, ...]  # never written
    beam: int = 5
    length_penalty: float = 1.0  # a finished hypothesis scores log-probability / length ** this
    shortest: int = 1  # tokens; an empty answer would drop the sentence
    no_repeat_ngram: int = 0  # no run of this many tokens comes twice
    first_id: int | None = None  # that every output starts with
    # With both of these infinite, no beam is dropped.
    margin: float = 3.0  # drop a beam this many nats behind its sentence's best
    lookahead: float = 4.0  # or one that this many certain tokens would not lift above a finished one
    rows: int = 192  # beams in a step: enough to reuse each weight, few enough to stay in the cache


class Request(NamedTuple):
    key: int
    source: list[int]
    longest: int  # tokens of output, the end not counted


class Hypothesis(NamedTuple):
    score: float
    ids: list[int]
    is_cut: bool  # it reached `longest` without ending


class Stepper:
    """The model, one token at a time, for rows that come and go."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.model, self.cache = runner, runner.model, Cache()
        self.vocab_size = self.model.settings.vocab_size

    def join(self, sources: Packed) -> None:
        put, packing = self.runner.put, Packing(sources.offsets, sources.offsets)
        memory = wiring.encode(self.model, put(sources.ids), packing, put(sources.positions))
        self.cache.join(self.model.decoder, memory, sources.lengths)

    def best(self, newest: np.ndarray, count: int, banned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        put, get = self.runner.put, self.runner.get
        x = wiring.target_embedding(self.model)(put(newest), put(self.cache.target.lengths))
        scores, ids = wiring.output_table(self.model).best(
            self.model.decoder.step(x, self.cache), count, put(banned)
        )
        return get(scores), get(ids)

    def select(self, rows: np.ndarray) -> None:
        self.cache.select(rows)


def beam_search(
    stepper: Stepper, more: Callable[[int], list[Request] | None], search: Search
) -> dict[int, list[Hypothesis]]:
    """Each request's hypotheses, best first.

    `more(count)` gives about that many new requests, and None when there are none left.
    """
    found = defaultdict(list)
    banned = np.array(search.banned, np.int64)
    spare = 32 if search.no_repeat_ngram else 1  # for when the best, such as an early end, are not allowed
    count = min(search.beam + spare, stepper.vocab_size - len(banned))
    first_id = -1 if search.first_id is None else search.first_id
    rules = (
        (search.end_id, first_id, search.beam, search.shortest, search.no_repeat_ngram),
        (float(search.length_penalty), float(search.margin), float(search.lookahead)),
    )
    marks, scores, tokens = np.zeros((0, 3), np.int64), np.zeros((0, 2)), np.zeros((0, 0), np.int32)
    newest, waiting = np.zeros(0, np.int64), True
    while waiting or len(marks):
        if waiting and len(marks) <= 0.75 * search.rows:
            requests = more(max(1, int((search.rows - len(marks)) / search.beam**0.5)))
            if not requests:
                waiting = False
                continue
            stepper.join(Packed.of([request.source for request in requests]))
            marks = np.concatenate([marks, [(r.key, 0, r.longest) for r in requests]])
            scores = np.concatenate([scores, [(0, -np.inf)] * len(requests)])
            tokens = np.concatenate([tokens, np.zeros((len(requests), tokens.shape[1]), np.int32)])
            newest = np.concatenate([newest, [search.start_id] * len(requests)])
        parents, newest, *beams, endings = advance(
            marks, scores, tokens, *stepper.best(newest, count, banned), *rules
        )
        for place, score, is_cut in endings.tolist():
            mark = marks[row := int(place)].tolist()
            found[mark[SENTENCE]].append(
                Hypothesis(score, tokens[row, : mark[LENGTH]].tolist(), bool(is_cut))
            )
        marks, scores, tokens = beams
        stepper.select(parents)
    return {key: sorted(hypotheses, reverse=True) for key, hypotheses in found.items()}
