"""A text's words and tokens, lined up by where they stand in it."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import regex

from padless.data.tokenizer import Tokenizer

# A run of letters and digits, or any other single character. Scripts with no spaces go by characters.
WORD = regex.compile(r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}_]]+|(?=\S)\X", regex.VERSION1)


@dataclass
class Words:
    text: str
    starts: list[int]
    ends: list[int]
    ids: list[int]
    token_ends: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str], tokenizer: Tokenizer) -> list["Words"]:
        found = []
        composed = [_composed(text.replace("\xa0", " ")) for text in texts]
        encoded = tokenizer.encode_with_ends([text for text, _ in composed])
        for text, (_, places), (ids, ends) in zip(texts, composed, encoded, strict=True):
            ends, spans = ends if places is None else places[ends], [w.span() for w in WORD.finditer(text)]
            if not ids:  # a tokenizer drops some characters; the words still need a token to be tagged by
                ids, ends = [tokenizer.padding_id], np.array([len(text)])
            found.append(cls(text, [start for start, _ in spans], [end for _, end in spans], ids, ends))
        return found

    def tokens_at(self, places: Sequence[int] | np.ndarray) -> np.ndarray:
        """The token that holds the character at each place."""
        return np.searchsorted(self.token_ends, places, "right").clip(max=len(self.ids) - 1)


def _composed(text: str) -> tuple[str, np.ndarray | None]:
    """With accents spelled as in training; and, if that is a change, where each place was in the text."""
    if unicodedata.is_normalized("NFC", text):
        return text, None
    letters = [(unicodedata.normalize("NFC", one[0]), one.end()) for one in regex.finditer(r"\X", text)]
    places = np.array([0, *(end for letter, end in letters for _ in letter)])
    return "".join(letter for letter, _ in letters), places


def windows(length: int, room: int) -> Iterator[tuple[slice, slice]]:
    """Overlapping stretches of a sequence, and within each the part that no other holds more centrally."""
    margin, start, done = room // 8, 0, 0
    while done < length:
        stop = min(start + room, length)
        keep_until = stop if stop == length else stop - margin
        yield slice(start, stop), slice(done - start, keep_until - start)
        start, done = min(keep_until - margin, length - room), keep_until
