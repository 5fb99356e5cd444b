"""Generation settings that depend on what a beam has written, and so need the score of every token."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Penalties:
    repetition: float = 1.0  # above 1, a token that is already there becomes less likely
    banned_phrases: tuple[tuple[int, ...], ...] = ()  # runs of two or more tokens
    banned_first: tuple[int, ...] = ()  # as the first token that the model chooses
    renormalise: bool = False  # share what bans and penalties take away among the other tokens

    def apply(self, scores: np.ndarray, written: list[int], is_first: bool) -> None:
        """Change one beam's scores in place. `written` begins with the start token."""
        seen = scores[written]
        scores[written] = np.where(seen < 0, seen * self.repetition, seen / self.repetition)
        scores[completions(written, self.banned_phrases)] = -np.inf
        if is_first:
            scores[list(self.banned_first)] = -np.inf


def completions(written: list[int], phrases: Sequence[Sequence[int]]) -> list[int]:
    """The tokens that would complete one of the phrases."""
    return [last for *opening, last in phrases if not opening or written[-len(opening) :] == opening]


def ngrams(written: list[int], size: int) -> list[list[int]]:
    return [written[first : first + size] for first in range(len(written) - size + 1)]


def log_softmax(scores: np.ndarray) -> np.ndarray:
    """Of each row. A row in which every token is banned stays so."""
    shifted = scores - scores.max(1, keepdims=True, initial=np.finfo(scores.dtype).min)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True).clip(min=1))


def largest(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` largest scores and their ids, best first."""
    ids = np.argpartition(scores, -count, axis=1)[:, -count:]
    ids = np.take_along_axis(ids, np.argsort(-np.take_along_axis(scores, ids, 1), axis=1), 1)
    return np.take_along_axis(scores, ids, 1), ids
