"""A training set's texts, read once and kept on disk, so that it may be larger than memory."""

import hashlib
import zlib
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO, Any

import numpy as np
from msgspec import Raw, msgpack

Example = tuple[Any, Any]  # what a model is given, and what it should answer: strings, or lists of them
BLOCK_EXAMPLES, BLOCK_BYTES = 2048, 2**20


@dataclass(frozen=True)
class Spool:
    """Some or all of the examples in a file. Memory holds 20 bytes of each."""

    name: str
    file: IO[bytes]
    starts: list[tuple[int, int]]  # each block's first example and first byte, and then the end's
    checksum: str  # of all that were read
    places: np.ndarray  # of these examples among all, rising
    lines: np.ndarray  # where each stands in the user's file
    hashes: np.ndarray  # equal for examples that give the model the same thing

    @classmethod
    def of(cls, name: str, numbered: Iterable[tuple[int, Example]], file: IO[bytes]) -> "Spool":
        """From line numbers and examples, into an empty `file`."""
        lines, hashes = array("q"), array("I")
        starts, digest = [(0, 0)], hashlib.sha256()
        encode, remaining = msgpack.Encoder().encode, iter(numbered)
        while True:
            block, size = [], 0
            for line, (given, answer) in remaining:
                given, answer = encode(given), encode(answer)
                block.append((Raw(given), Raw(answer)))
                lines.append(line)
                hashes.append(zlib.crc32(given))
                size += len(given) + len(answer)
                if len(block) == BLOCK_EXAMPLES or size > BLOCK_BYTES:
                    break
            if not block:
                places = np.arange(len(lines))
                return cls(
                    name, file, starts, digest.hexdigest()[:16], places, *map(np.asarray, (lines, hashes))
                )
            digest.update(packed := encode(block))
            starts.append((len(lines), starts[-1][1] + file.write(packed)))

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Example]:
        return chain.from_iterable(examples for _, examples in self.blocks())

    def take(self, chosen: np.ndarray) -> "Spool":
        """By a mask, or by rising indices."""
        return replace(self, places=self.places[chosen], lines=self.lines[chosen], hashes=self.hashes[chosen])

    def sample(self, most: int) -> "Spool":
        """At random, since a file may be sorted or take turns between topics; but always the same ones."""
        chosen = np.random.default_rng(0).choice(len(self), min(most, len(self)), replace=False)
        return self.take(np.sort(chosen))

    @property
    def mean_bytes(self) -> float:
        return self.starts[-1][1] / self.starts[-1][0]

    def blocks(self) -> Iterator[tuple[np.ndarray, list[Example]]]:
        """Line numbers and examples, a megabyte or so at a time."""
        bounds = np.searchsorted(self.places, [first for first, _ in self.starts])
        for number, (first, start) in enumerate(self.starts[:-1]):
            mine = slice(bounds[number], bounds[number + 1])
            if mine.start < mine.stop:
                self.file.seek(start)
                block = msgpack.decode(self.file.read(self.starts[number + 1][1] - start), type=list[Example])
                yield self.lines[mine], [block[place] for place in (self.places[mine] - first).tolist()]
