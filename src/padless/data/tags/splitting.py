"""How a tagger splits text into words, so that it sees what people write as it saw its training data."""

import json
import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import pairwise

import regex
from msgspec import Struct
from tokenizers import Regex, normalizers

from padless.data.tokens.scripts import UNSPACED
from padless.data.tokens.tokenizer import SMALLEST_VOCABULARY, Tokenizer

# These are read both by `regex` and by the `tokenizers` library.
LETTER = rf"[\p{{L}}\p{{M}}\u00ad\u200c&&[^{UNSPACED}\ufe0f]]"  # with soft hyphens, and Persian's non-joiner
DIGIT = rf"[\p{{N}}&&[^{UNSPACED}]]"
SPACE = r"[\s\u200b\u200e\u200f\ufeff]"  # with those of no width

ONE_LETTER = regex.compile(rf"(?=\p{{L}}){LETTER}\p{{M}}*", regex.VERSION1)
LETTERS, DIGITS = (regex.compile(f"{kind}+", regex.VERSION1) for kind in (LETTER, DIGIT))
ASCII_WORD = re.compile("[A-Za-z0-9]+|[^ ]")  # most text needs no more, and this is far quicker
ATTACHED_MARK = re.compile(rf"[{re.escape(string.punctuation)}](?=[^\W_])")
UNSPACED_CHARACTER = regex.compile(rf"(?=[{UNSPACED}])\X")
NEEDS_NO_SPACE = regex.compile(rf"[{UNSPACED}\u3000-\u303f\uff01-\uff65]")  # with full-width punctuation


class Splitting(Struct, frozen=True):
    """A word is a run of letters and digits, or any other one character, such as a comma or a Chinese one.

    Data that is tagged character by character splits its letters, or its digits, as well.
    """

    letters_apart: bool = False
    digits_apart: bool = False
    attached: str = ""  # marks that the data mostly writes with no space after them, as in "@name"

    @classmethod
    def of(cls, sentences: Iterable[Sequence[str]]) -> "Splitting":
        """That of sentences which are split already: "2 0 2 4" is more common in them than "2024", or not."""
        counts: Counter[str | None] = Counter()
        attached: Counter[str] = Counter()  # times before a letter or a digit, less times as a word
        for words in sentences:
            attached.update(ATTACHED_MARK.findall(" ".join(words)))
            attached.subtract(word for word in words if len(word) == 1)
            shapes = [_shape(word) for word in words]
            counts.update(shape for shape in shapes if shape in ("letters", "digits"))
            counts.update(one for one, other in pairwise(shapes) if one == other in ("letter", "digit"))
        marks = "".join(sorted(mark for mark, lead in attached.items() if lead > 0))
        return cls(counts["letter"] > counts["letters"], counts["digit"] > counts["digits"], marks)

    def find_words(self, text: str) -> list[tuple[int, int]]:
        """Where each starts and ends."""
        if text.isascii() and text.isprintable() and not (self.letters_apart or self.digits_apart):
            return [word.span() for word in ASCII_WORD.finditer(text)]
        return [word.span() for word in _word_pattern(self._joining()).finditer(text)]

    def join(self, words: Sequence[str]) -> tuple[str, list[int]]:
        """The words with a space wherever people would need one; and where each starts."""
        text, starts = words[0], [0]
        for before, word in pairwise(words):
            text += word if self._are_attached(before, word) else f" {word}"
            starts.append(len(text) - len(word))
        return text, starts

    def spaced(self, words: Sequence[str]) -> str:
        """The words as the model sees them."""
        return _normalizer(self._between_words()).normalize_str(self.join(words)[0])

    def built_into(self, tokenizer: Tokenizer) -> Tokenizer:
        """A tokenizer that first spaces words as the data had them, however a text was spaced."""
        step = {"type": "Replace", "pattern": {"Regex": self._between_words()}, "content": " "}
        described = json.loads(tokenizer.text)
        own = described["normalizer"]
        steps = [] if own is None else own.get("normalizers", [own])
        if step in steps:
            return tokenizer
        described["normalizer"] = {"type": "Sequence", "normalizers": [step, *steps]}
        return Tokenizer(json.dumps(described, ensure_ascii=False), tokenizer.special_tokens)

    def _between_words(self) -> str:
        """A pattern for the `tokenizers` library: each gap between words, unless it is one space already."""
        joining = self._joining()
        marks = "".join(rf"\x{{{ord(mark):x}}}" for mark in self.attached)
        unless_joined = rf"(?!(?<=[{joining}{marks}]){joining})" if joining else ""
        return rf"{SPACE}{{2,}}|(?! ){SPACE}|{unless_joined}(?<=\S)(?<!{SPACE})(?=\S)\y"

    def _joining(self) -> str:
        """The class of characters that run together into words, if any do."""
        letters, digits = "" if self.letters_apart else LETTER, "" if self.digits_apart else DIGIT
        return f"[{letters}{digits}]" if letters or digits else ""

    def _are_attached(self, before: str, word: str) -> bool:
        if not (before + word).isascii() and NEEDS_NO_SPACE.search(before[-1] + word[0]):
            return True
        is_apart = {"letter": self.letters_apart, "digit": self.digits_apart}
        return any(is_apart.values()) and all(is_apart.get(_shape(one) or "") for one in (before, word))


def learned_by_characters(tokenizer: Tokenizer) -> bool:
    """Whether a vocabulary is mostly of a script without spaces, and never joins two of its characters."""
    tokens = tokenizer.decode([token] for token in range(SMALLEST_VOCABULARY, tokenizer.vocab_size))
    unspaced = [token for token in tokens if UNSPACED_CHARACTER.search(token)]
    is_mostly = len(unspaced) > sum(token.isascii() for token in tokens)
    return is_mostly and all(len(UNSPACED_CHARACTER.findall(token)) == 1 for token in unspaced)


@cache
def _normalizer(between_words: str) -> normalizers.Normalizer:
    return normalizers.Replace(Regex(between_words), " ")


@cache
def _word_pattern(joining: str) -> regex.Pattern[str]:
    run = f"{joining}+|" if joining else ""
    return regex.compile(rf"{run}(?!{SPACE})\X", regex.VERSION1)


@lru_cache(2**14)
def _shape(word: str) -> str | None:
    if DIGITS.fullmatch(word):
        return "digit" if len(word) == 1 else "digits"
    if LETTERS.fullmatch(word):
        return "letter" if ONE_LETTER.fullmatch(word) else "letters"
    return None
