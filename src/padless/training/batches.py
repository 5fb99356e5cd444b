"""Which examples each step, and each worker, gets. Packing makes sorting by length needless."""

from collections.abc import Iterator
from itertools import count

import numpy as np


def split_evenly(chosen: np.ndarray, weights: np.ndarray, parts: int) -> list[np.ndarray]:
    """Runs of `chosen` whose weights add up to about the same. With few examples, some are empty."""
    middles = np.cumsum(weights[chosen]) - weights[chosen] / 2
    return np.split(chosen, np.searchsorted(middles, np.arange(1, parts) * weights[chosen].sum() / parts))


def in_batches(chosen: np.ndarray, sizes: np.ndarray, batch_tokens: int) -> list[np.ndarray]:
    parts = max(1, round(sizes[chosen].sum() / batch_tokens))
    return [batch for batch in split_evenly(chosen, sizes, parts) if len(batch)]


def in_pieces(chosen: np.ndarray, costs: np.ndarray, most: int) -> list[np.ndarray]:
    """As few as keep each to about `most`."""
    parts = -(-int(costs[chosen].sum()) // most)
    pieces = split_evenly(chosen, costs, parts) if parts > 1 else [chosen]
    return [piece for piece in pieces if len(piece)]


def shuffled_batches(sizes: np.ndarray, batch_tokens: int, seed: int) -> Iterator[np.ndarray]:
    """Epoch after epoch, the same on every worker."""
    for epoch in count():
        yield from in_batches(
            np.random.default_rng([seed, epoch]).permutation(len(sizes)), sizes, batch_tokens
        )
