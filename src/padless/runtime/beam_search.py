"""Beam search, as a strategy for the decoding loop. A beam of 1 is greedy search."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from padless.kernels.beams import BEAM, CUT, DONE, advance
from padless.runtime.decoding import NextTokens, Request
from padless.runtime.penalties import Penalties, completions, largest, log_softmax, ngrams

SPARE_FOR_NGRAMS = 31  # more tokens are offered than are needed, since the best may repeat a run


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

    @property
    def prompt(self) -> tuple[int, ...]:
        return (self.start_id,) if self.first_id is None else (self.start_id, self.first_id)


class Hypothesis(NamedTuple):
    score: float
    ids: list[int]
    is_cut: bool  # it reached `longest` without ending


class Finished(NamedTuple):
    key: int  # the request's
    hypotheses: list[Hypothesis]  # best first


class BeamSearch:
    """The tokens of a prompt after its first count as output, in the length and in the hypotheses."""

    def __init__(self, search: Search, vocab_size: int) -> None:
        self.search = search
        self.banned = np.array(search.banned, np.int64)
        self.end_ids = np.array([search.end_id, *search.other_end_ids], np.int64)
        spare = len(self.end_ids) + (SPARE_FOR_NGRAMS if search.no_repeat_ngram else 0)
        self.offers = min(search.beam + spare, vocab_size - len(self.banned))  # for each row
        self.rules = search.beam, search.shortest, search.no_repeat_ngram
        self.scoring = float(search.length_penalty), float(search.margin), float(search.lookahead)
        self.beams, self.tokens = np.zeros(0, BEAM), np.zeros((0, 0), np.int32)
        self.found: defaultdict[int, list[Hypothesis]] = defaultdict(list)

    def add(self, requests: Sequence[Request]) -> None:
        rows, width = self.tokens.shape
        written = [request.prompt[1:] for request in requests]
        beams = np.zeros(rows + len(requests), BEAM)
        tokens = np.zeros((len(beams), max(width, *map(len, written))), np.int32)
        beams[:rows], tokens[:rows, :width] = self.beams, self.tokens
        beams["request"][rows:] = [request.key for request in requests]
        beams["longest"][rows:] = [request.longest for request in requests]
        beams["best_finished"][rows:] = -np.inf
        for row, ids in enumerate(written, rows):
            if ids:
                beams["length"][row], tokens[row, : len(ids)] = len(ids), ids
        self.beams, self.tokens = beams, tokens

    def advance(self, expected: NextTokens) -> tuple[np.ndarray | None, np.ndarray, list[Finished]]:
        if (penalties := self.search.penalties) is None:
            # Greedy search compares the tokens of one row alone, so its scores are sums of logits.
            offers = expected.best(self.offers, self.banned, normalise=self.search.beam > 1)
        else:
            outputs = [self._written(row) for row in range(len(self.beams))]
            offers = largest(penalised(expected.logits(), outputs, self.search, penalties), self.offers)
        beams, tokens, endings = advance(
            self.beams, self.tokens, *offers, self.end_ids, self.rules, self.scoring
        )
        finished = []
        for key, row, score, end_id in endings.tolist():
            if end_id == DONE:
                finished.append(Finished(key, sorted(self.found.pop(key), reverse=True)))
                continue
            ids = self._written(row)
            if end_id in self.search.other_end_ids and len(ids) < self.beams["longest"][row]:
                ids.append(end_id)
            self.found[key].append(Hypothesis(score, ids, end_id == CUT))
        self.beams, self.tokens = beams, tokens
        are_in_place = self.search.beam == 1 and not finished
        return None if are_in_place else beams["parent"], beams["newest"].copy(), finished

    def _written(self, row: int) -> list[int]:
        return self.tokens[row, : self.beams["length"][row]].tolist()


def penalised(
    logits: np.ndarray, outputs: list[list[int]], search: Search, penalties: Penalties
) -> np.ndarray:
    """The log-probabilities of each output's next token, after every ban and penalty.

    As in transformers, greedy search penalises logits, and beam search log-probabilities.
    """
    is_greedy = search.beam == 1
    scores = logits if is_greedy else log_softmax(logits)
    scores[:, list(search.banned)] = -np.inf
    for row, output in zip(scores, outputs, strict=True):
        written = [search.start_id, *output]
        penalties.apply(row, written, is_first=len(written) == len(search.prompt))
        if search.no_repeat_ngram:
            row[completions(written, ngrams(written, search.no_repeat_ngram))] = -np.inf
        if len(output) < search.shortest:
            row[[search.end_id, *search.other_end_ids]] = -np.inf
    return log_softmax(scores) if is_greedy or penalties.renormalise else scores
