"""From aligned texts to the pairs that a translator is trained and validated on."""

from collections.abc import Iterator, Sequence

import numpy as np

from padless.data.files.arrays import Arrays
from padless.data.files.spool import Example, Spool
from padless.data.texts.pairs import Parallel
from padless.data.tokens.tokenizer import Tokenizer
from padless.errors import PadlessError, notify
from padless.model.packing import Packed
from padless.tasks.translate.settings import TranslatorSettings
from padless.training.data import Encode
from padless.training.session import Session


def read_pairs(parallel: Parallel, role: str, run: Session) -> tuple[Spool, dict[str, int]]:
    """The pairs that have both sides, and how many were skipped."""
    name, _, rows = parallel
    empty: list[int] = []

    def filled() -> Iterator[tuple[int, Example]]:
        for line, (source, target) in rows:
            if source and target:
                yield line, (source, target)
            else:
                empty.append(line)

    pairs = run.spool(role, name, filled())
    if not len(pairs) and not empty:
        raise PadlessError(f"{name}: there are no pairs")
    return pairs, tell_of_skipped(name, np.array(empty), "an empty side", len(pairs), run.strict)


def tell_of_skipped(name: str, lines: np.ndarray, reason: str, left: int, strict: bool) -> dict[str, int]:
    if not len(lines):
        return {}
    where = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
    what = f"{len(lines):,} {'pair with' if len(lines) == 1 else 'pairs with'} {reason} (line {where})"
    if strict or not left:
        raise PadlessError(f"{name}: {what}" + ("" if left else ", and no other"))
    notify(f"{name}: skipped {what}")
    return {reason: len(lines)}


def pair_encoder(
    tokenizers: tuple[Tokenizer, Tokenizer], settings: TranslatorSettings, longest: int
) -> Encode:
    """Gives both sides' ids, each with its end token, and the lines of pairs that are too long."""
    starts = settings.source_start(tokenizers[0]), settings.forced_ids

    def encode(lines: np.ndarray, pairs: list[Example]) -> Arrays:
        sides = list(map(_encode_side, zip(*pairs, strict=True), tokenizers, starts))
        too_long = np.maximum(sides[0].lengths, sides[1].lengths) > longest
        source, target = (side.take(np.flatnonzero(~too_long)) for side in sides)
        return {
            "source_ids": source.ids,
            "source_lengths": source.lengths,
            "target_ids": target.ids,
            "target_lengths": target.lengths,
            "too_long": lines[too_long],
        }

    return encode


def _encode_side(texts: Sequence[str], tokenizer: Tokenizer, start: list[int]) -> Packed:
    return Packed.of([[*start, *ids, tokenizer.end_id] for ids in tokenizer.encode(texts)])
