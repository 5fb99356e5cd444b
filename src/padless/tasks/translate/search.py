"""Beam search over a changing crowd of sentences: finished ones leave, and waiting ones take their rows."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from padless.core import wiring
from padless.core.cache import Cache
from padless.core.packing import Packed, Packing
from padless.kernels.beams import CUT, LENGTH, LONGEST, SENTENCE, advance
from padless.tasks.translate.penalties import Penalties, completions, largest, log_softmax, ngrams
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
    other_end_ids: tuple[int, ...] = ()  # end an output too, and are part of it
    penalties: Penalties | None = None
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
        scores, ids = wiring.output_table(self.model).best(self._step(newest), count, self.runner.put(banned))
        return self.runner.get(scores), self.runner.get(ids)

    def logits(self, newest: np.ndarray) -> np.ndarray:
        """The same step as `best`, with every token's logit."""
        return self.runner.get(wiring.output_table(self.model).scores(self._step(newest)))

    def select(self, rows: np.ndarray) -> None:
        self.cache.select(rows)

    def _step(self, newest: np.ndarray) -> Any:
        put = self.runner.put
        x = wiring.target_embedding(self.model)(put(newest), put(self.cache.target.lengths))
        return self.model.decoder.step(x, self.cache)


def penalised(
    logits: np.ndarray, outputs: list[list[int]], search: Search, penalties: Penalties
) -> np.ndarray:
    """The log-probabilities of each output's next token, after every ban and penalty.

    As in transformers, greedy search penalises logits, and beam search log-probabilities.
    """
    is_greedy = search.beam == 1
    scores = logits if is_greedy else log_softmax(logits)
    scores[:, list(search.banned)] = -np.inf
    forced = 0 if search.first_id is None else 1
    for row, output in zip(scores, outputs, strict=True):
        written = [search.start_id, *output]
        penalties.apply(row, written, is_first=len(output) == forced)
        if search.no_repeat_ngram:
            row[completions(written, ngrams(written, search.no_repeat_ngram))] = -np.inf
        if len(output) < search.shortest:
            row[[search.end_id, *search.other_end_ids]] = -np.inf
    return log_softmax(scores) if is_greedy or penalties.renormalise else scores


def beam_search(
    stepper: Stepper, more: Callable[[int], list[Request] | None], search: Search
) -> dict[int, list[Hypothesis]]:
    """Each request's hypotheses, best first.

    `more(count)` gives about that many new requests, and None when there are none left.
    """
    found = defaultdict(list)
    banned = np.array(search.banned, np.int64)
    end_ids = np.array([search.end_id, *search.other_end_ids], np.int64)
    spare = len(end_ids) + (31 if search.no_repeat_ngram else 0)  # for when the best are not allowed
    count = min(search.beam + spare, stepper.vocab_size - len(banned))
    first_id = -1 if search.first_id is None else search.first_id
    rules = (
        (first_id, search.beam, search.shortest, search.no_repeat_ngram),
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
        if search.penalties is None:
            offers = stepper.best(newest, count, banned)
        else:
            outputs = [ids[:length].tolist() for ids, length in zip(tokens, marks[:, LENGTH], strict=True)]
            offers = largest(penalised(stepper.logits(newest), outputs, search, search.penalties), count)
        parents, newest, *beams, endings = advance(marks, scores, tokens, *offers, end_ids, *rules)
        for place, score, end_id in endings.tolist():
            mark = marks[row := int(place)].tolist()
            ids = tokens[row, : mark[LENGTH]].tolist()
            if end_id in search.other_end_ids and len(ids) < mark[LONGEST]:
                ids.append(int(end_id))
            found[mark[SENTENCE]].append(Hypothesis(score, ids, end_id == CUT))
        marks, scores, tokens = beams
        stepper.select(parents)
    return {key: sorted(hypotheses, reverse=True) for key, hypotheses in found.items()}
