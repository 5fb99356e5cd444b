"""From a task's texts to the arrays that workers share, and from those to each step's batch."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count

import numpy as np

from padless.data.files.arrays import Arrays
from padless.data.files.spool import Example, Spool
from padless.errors import PadlessError
from padless.model.packing import Packed, offsets_of

HELD_OUT_SHARE, MOST_HELD_OUT = 0.05, 1000
MOST_VALIDATED = 3000
VOCABULARY_EXAMPLES, VOCABULARY_BYTES = 200_000, 4 * 10**7
LONGEST_SAMPLED = 5000  # characters of a text: learning merges is slow on an endless word
BLOCKS_AT_ONCE = 3  # the tokenizer spreads each over the cores, and the others fill its pauses

Encode = Callable[[np.ndarray, list[Example]], Arrays]


def held_out(examples: Spool, seed: int) -> np.ndarray:
    """Which examples to validate on. Those with one text go to one side, or they would be learned."""
    distinct = np.unique(examples.hashes)
    if len(distinct) < 2:
        raise PadlessError(f"{examples.name}: only one distinct text. Training needs more, to hold some out.")
    count = min(max(round(HELD_OUT_SHARE * len(distinct)), 1), MOST_HELD_OUT)
    return np.isin(examples.hashes, np.random.default_rng(seed).choice(distinct, count, replace=False))


def sample_texts(
    examples: Spool, texts_of: Callable[[Example], Iterable[str]]
) -> tuple[Iterable[str], float]:
    """Texts to learn a vocabulary from, and about how many characters all the examples have."""
    sample = examples.sample(min(VOCABULARY_EXAMPLES, math.ceil(VOCABULARY_BYTES / examples.mean_bytes)))
    texts = [text for example in sample for text in texts_of(example)]
    return (text[:LONGEST_SAMPLED] for text in texts), sum(map(len, texts)) * len(examples) / len(sample)


def encoded_blocks(examples: Spool, encode: Encode) -> Iterator[Arrays]:
    """`encode(lines, examples)` of each block. `Executor.map` would read them all before it gave one."""
    with ThreadPoolExecutor(BLOCKS_AT_ONCE) as pool:
        pending: deque[Future[Arrays]] = deque()
        for block in examples.blocks():
            pending.append(pool.submit(encode, *block))
            if len(pending) > BLOCKS_AT_ONCE:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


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


def split_subwords(
    packed: Packed, halves: np.ndarray, rate: float, noise: np.random.Generator, longest: int | None
) -> tuple[Packed, np.ndarray]:
    """Undo the last merge of some tokens, so that a model learns how words are spelled.

    Also gives how many tokens each has become. Nothing is split if a sequence would pass `longest`.
    """
    split = (noise.random(len(packed.ids)) < rate) & (halves[packed.ids, 0] >= 0)
    starts = offsets_of(1 + split)
    ids = np.repeat(packed.ids, 1 + split)
    ids[starts[:-1][split, None] + [0, 1]] = halves[packed.ids[split]]
    longer = Packed(ids, starts[packed.offsets])
    fits = longest is None or longer.lengths.max() <= longest
    return (longer, 1 + split) if fits else (packed, np.ones_like(packed.ids))
