"""From aligned texts to the pairs that a translator is trained and validated on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from padless.core.errors import PadlessError, notify
from padless.core.packing import Packed
from padless.data.columns import read_text_table
from padless.data.pairs import Texts, read_aligned, tidy
from padless.data.tokenizer import Tokenizer
from padless.tasks.translate.streams import Habits
from padless.training.run import Run

TEXTS_AT_ONCE = 4096


@dataclass
class Corpus:
    name: str
    sources: list[str]
    targets: list[str]
    lines: np.ndarray  # each pair's line number in its files
    skipped: dict[str, int] = field(default_factory=dict)

    @classmethod
    def read(
        cls, sources: Any, targets: Texts | None, columns: list[str | None], role: str, run: Run
    ) -> "Corpus":
        """From two aligned inputs, or from the two named `columns` of a table."""
        if (targets is None) != all(columns or [None]) or (targets is not None and any(columns)):
            raise PadlessError(
                "give a source and a target file, or one table with --source and --target columns"
            )
        if targets is None:
            table = read_text_table(sources, list(map(str, columns)), run.encoding)
            places, rows = [table.find(str(name)) for name in columns], list(table.rows())
            left, right = ([tidy(row.cells[place]) for row in rows] for place in places)
            corpus = cls(f"the rows of {table.name}", left, right, np.array([row.line for row in rows]))
        else:
            one, other = read_aligned({f"{role}sources": sources, f"{role}targets": targets}, run.encoding)
            corpus = cls(
                f"{one.name} and {other.name}", one.texts, other.texts, np.arange(len(one.texts)) + 1
            )
        filled = [all(pair) for pair in zip(corpus.sources, corpus.targets, strict=True)]
        corpus.skip(~np.array(filled), "an empty side", run.strict)
        return corpus

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, chosen: np.ndarray) -> "Corpus":
        sources, targets = ([texts[n] for n in chosen.tolist()] for texts in (self.sources, self.targets))
        return Corpus(self.name, sources, targets, self.lines[chosen], dict(self.skipped))

    def skip(self, bad: np.ndarray, reason: str, strict: bool) -> None:
        if not bad.any():
            return
        lines = self.lines[bad].tolist()
        where = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
        what = f"{len(lines):,} {'pair with' if len(lines) == 1 else 'pairs with'} {reason} (line {where})"
        if strict or bad.all():
            raise PadlessError(f"{self.name} have {what}" + (", and no other" if bad.all() else ""))
        notify(f"{self.name}: skipped {what}")
        kept = self.take(np.flatnonzero(~bad))
        self.sources, self.targets, self.lines = kept.sources, kept.targets, kept.lines
        self.skipped[reason] = len(lines)

    def split(self, is_held: np.ndarray) -> tuple["Corpus", "Corpus"]:
        """Training and validation pairs."""
        valid = self.take(np.flatnonzero(is_held))
        valid.skipped = {}
        return self.take(np.flatnonzero(~is_held)), valid

    def sample(self, most: int) -> "Corpus":
        """Evenly spaced pairs."""
        return self.take(np.linspace(0, len(self) - 1, min(most, len(self))).round().astype(int))

    def encode(
        self, tokenizers: tuple[Tokenizer, Tokenizer], habits: Habits, longest: int, strict: bool
    ) -> tuple[Packed, Packed]:
        """Both sides' ids, each with its end token. Pairs that are too long are skipped."""
        source = _encode(self.sources, tokenizers[0], habits.source_start(tokenizers[0]))
        target = _encode(self.targets, tokenizers[1], [] if habits.first_id is None else [habits.first_id])
        too_long = np.maximum(source.lengths, target.lengths) > longest
        self.skip(too_long, f"a side of more than {longest:,} tokens", strict)
        return source.take(np.flatnonzero(~too_long)), target.take(np.flatnonzero(~too_long))


def _encode(texts: list[str], tokenizer: Tokenizer, start: list[int]) -> Packed:
    blocks = (
        tokenizer.encode(texts[top : top + TEXTS_AT_ONCE]) for top in range(0, len(texts), TEXTS_AT_ONCE)
    )
    return Packed.joined([Packed.of([[*start, *ids, tokenizer.end_id] for ids in block]) for block in blocks])
