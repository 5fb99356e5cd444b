"""From aligned texts to the pairs that a translator is trained and validated on."""

import warnings
from dataclasses import dataclass, field

import numpy as np

from padless.core.errors import PadlessError, PadlessWarning
from padless.core.packing import Packed
from padless.data.pairs import Texts, read_aligned
from padless.data.tokenizer import Tokenizer

HELD_OUT_SHARE, MOST_HELD_OUT = 0.05, 1000
MOST_VALIDATED = 3000
TEXTS_AT_ONCE = 4096


@dataclass
class Corpus:
    name: str
    sources: list[str]
    targets: list[str]
    lines: np.ndarray  # each pair's line number in its files
    skipped: dict[str, int] = field(default_factory=dict)

    @classmethod
    def read(cls, sources: Texts, targets: Texts, role: str, encoding: str | None, strict: bool) -> "Corpus":
        source, target = read_aligned({f"{role}sources": sources, f"{role}targets": targets}, encoding)
        corpus = cls(
            f"{source.name} and {target.name}", source.texts, target.texts, np.arange(len(source.texts)) + 1
        )
        filled = [bool(one and other) for one, other in zip(source.texts, target.texts, strict=True)]
        corpus.skip(~np.array(filled), "an empty side", strict)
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
        warnings.warn(f"{self.name}: skipped {what}", PadlessWarning, stacklevel=2)
        kept = self.take(np.flatnonzero(~bad))
        self.sources, self.targets, self.lines = kept.sources, kept.targets, kept.lines
        self.skipped[reason] = len(lines)

    def hold_out(self, seed: int) -> tuple["Corpus", "Corpus"]:
        """Training and validation pairs. A repeated source goes to one side whole, or it would be learned."""
        distinct = list(dict.fromkeys(self.sources))
        if len(distinct) < 2:
            raise PadlessError(
                f"{self.name} hold one distinct source. Training needs more, to hold some out."
            )
        count = min(max(round(HELD_OUT_SHARE * len(distinct)), 1), MOST_HELD_OUT)
        held = {distinct[n] for n in np.random.default_rng(seed).choice(len(distinct), count, replace=False)}
        is_held = np.array([source in held for source in self.sources])
        valid = self.take(np.flatnonzero(is_held))
        valid.skipped = {}
        return self.take(np.flatnonzero(~is_held)), valid

    def sample(self, most: int) -> "Corpus":
        """Evenly spaced pairs."""
        return self.take(np.linspace(0, len(self) - 1, min(most, len(self))).round().astype(int))

    def encode(self, tokenizer: Tokenizer, longest: int, strict: bool) -> tuple[Packed, Packed]:
        """Both sides' ids, each with its end token. Pairs that are too long are skipped."""
        source, target = _encode(self.sources, tokenizer), _encode(self.targets, tokenizer)
        too_long = np.maximum(source.lengths, target.lengths) > longest
        self.skip(too_long, f"a side of more than {longest:,} tokens", strict)
        return source.take(np.flatnonzero(~too_long)), target.take(np.flatnonzero(~too_long))


def _encode(texts: list[str], tokenizer: Tokenizer) -> Packed:
    blocks = (
        tokenizer.encode(texts[top : top + TEXTS_AT_ONCE]) for top in range(0, len(texts), TEXTS_AT_ONCE)
    )
    return Packed.joined([Packed.of([[*ids, tokenizer.end_id] for ids in block]) for block in blocks])
