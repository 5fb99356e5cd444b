"""From aligned texts to the pairs that a translator is trained and validated on."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from padless.core.errors import PadlessError, notify
from padless.core.packing import Packed
from padless.data.arrays import Arrays
from padless.data.columns import read_text_table
from padless.data.pairs import Texts, name_or_role, stream_aligned, tidy
from padless.data.spool import Example, Spool
from padless.data.tokenizer import Tokenizer
from padless.tasks.translate.streams import Habits
from padless.training.data import Encode
from padless.training.session import Session


def read_pairs(
    sources: Any, targets: Texts | None, columns: list[str | None], role: str, run: Session
) -> tuple[Spool, dict[str, int]]:
    """From two aligned inputs, or from the two named `columns` of a table; and how many were skipped."""
    if (targets is None) != all(columns or [None]) or (targets is not None and any(columns)):
        raise PadlessError("give a source and a target file, or one table with --source and --target columns")
    rows: Iterator[tuple[int, Any]]
    if targets is None:
        table = read_text_table(sources, list(map(str, columns)), run.encoding)
        name, (left, right) = table.name, (table.find(str(column)) for column in columns)
        rows = ((row.line, (tidy(row.cells[left]), tidy(row.cells[right]))) for row in table.rows())
    else:
        sides = {f"the {role} sources": sources, f"the {role} targets": targets}
        name = " and ".join(name_or_role(texts, side) for side, texts in sides.items())
        rows = enumerate(stream_aligned(sides, run.encoding), 1)
    empty: list[int] = []

    def filled() -> Iterator[tuple[int, Example]]:
        for row in rows:
            if all(row[1]):
                yield row
            else:
                empty.append(row[0])

    pairs = run.spool(role, name, filled())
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


def pair_encoder(tokenizers: tuple[Tokenizer, Tokenizer], habits: Habits, longest: int) -> Encode:
    """Gives both sides' ids, each with its end token, and the lines of pairs that are too long."""
    starts = habits.source_start(tokenizers[0]), [] if habits.first_id is None else [habits.first_id]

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


def _encode_side(texts: Any, tokenizer: Tokenizer, start: list[int]) -> Packed:
    return Packed.of([[*start, *ids, tokenizer.end_id] for ids in tokenizer.encode(texts)])
