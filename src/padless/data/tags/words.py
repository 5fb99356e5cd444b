"""A text's words and tokens, lined up by where they stand in it."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import regex

from padless.data.tags.splitting import SPACE, Splitting
from padless.data.tokens.tokenizer import Tokenizer

PIECE = regex.compile(rf"(?P<space>{SPACE}+)|[!-~]+(?![^ -~])|\X")  # plain ASCII is taken in runs, for speed


@dataclass
class Words:
    text: str
    starts: list[int]
    ends: list[int]
    ids: list[int]
    token_ends: np.ndarray

    @classmethod
    def of(
        cls, texts: Sequence[str], tokenizer: Tokenizer, splitting: Splitting | None = None
    ) -> list["Words"]:
        """With a `splitting`, the tokenizer sees one space for each run of white space, as in training."""
        tidied = [_tidied(text.replace("\xa0", " "), collapse=splitting is not None) for text in texts]
        found, splitting = [], splitting or Splitting()
        encoded = tokenizer.encode_with_ends([text for text, _ in tidied])
        for text, (_, places), (ids, token_ends) in zip(texts, tidied, encoded, strict=True):
            if places is not None:
                token_ends = places[token_ends]
            if not ids:  # a tokenizer drops some characters; the words still need a token to be tagged by
                ids, token_ends = [tokenizer.padding_id], np.array([len(text)])
            spans = splitting.find_words(text)
            found.append(cls(text, [start for start, _ in spans], [end for _, end in spans], ids, token_ends))
        return found

    def tokens_at(self, places: Sequence[int] | np.ndarray) -> np.ndarray:
        """The token that holds the character at each place."""
        return self.token_ends[:-1].searchsorted(places, "right")


def _tidied(text: str, collapse: bool) -> tuple[str, np.ndarray | None]:
    """With accents and spaces as in training; and, if that is a change, where each place was in the text."""
    # Of all white space, only the plain space is printable.
    is_plainly_spaced = text.isprintable() and "  " not in text and not text.startswith(" ")
    if unicodedata.is_normalized("NFC", text) and (is_plainly_spaced or not collapse):
        return text, None
    pieces, places = [], [0]
    for piece in PIECE.finditer(text):
        is_space = collapse and piece["space"]
        if is_space and piece.start() == 0:
            continue
        tidy = " " if is_space else unicodedata.normalize("NFC", piece[0])
        pieces.append(tidy)
        places += range(piece.start() + 1, piece.end() + 1) if tidy == piece[0] else [piece.end()] * len(tidy)
    return "".join(pieces), np.array(places)


def windows(length: int, room: int) -> Iterator[tuple[slice, slice]]:
    """Overlapping stretches of a sequence, and within each the part that no other holds more centrally."""
    margin, start, done = room // 8, 0, 0
    while done < length:
        stop = min(start + room, length)
        keep_until = stop if stop == length else stop - margin
        yield slice(start, stop), slice(done - start, keep_until - start)
        start, done = min(keep_until - margin, length - room), keep_until
