"""Tokenising by looking words up, which is several times as fast once the common ones have been seen."""

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import tokenizers

Encode = Callable[[Sequence[str]], list[list[int]]]
MOST_CHARACTERS = 10**6  # of words kept; then it starts again


def words_stand_alone(backend: tokenizers.Tokenizer, like: Iterable[tokenizers.Tokenizer]) -> bool:
    """Whether a word's tokens never depend on its neighbours: as in BERT, or in a tokenizer `like` ours."""

    def steps(one: tokenizers.Tokenizer) -> list[dict[str, object] | None]:
        return [part and json.loads(part.__getstate__()) for part in (one.normalizer, one.pre_tokenizer)]

    kinds = [step and step["type"] for step in steps(backend)]
    is_known = kinds == ["BertNormalizer", "BertPreTokenizer"] or steps(backend) in map(steps, like)
    has_phrases = not all(token.special for token in backend.get_added_tokens_decoder().values())
    return is_known and not has_phrases and not getattr(backend.model, "dropout", None)


class WordCache:
    """Threads may share one: a call only adds to the dictionary that it began with."""

    def __init__(self, encode: Encode) -> None:
        self._encode = encode
        self.clear()

    def clear(self) -> None:
        self._known: dict[str, tuple[int, ...]] = {}
        self._characters = 0

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        if self._characters > MOST_CHARACTERS:
            self.clear()
        # Any other spacing can change the tokens, so such a text counts as one word.
        known = self._known
        split = [words if " ".join(words := text.split()) == text else [text] for text in texts]
        if new := list(set(chain.from_iterable(split)).difference(known)):
            known.update(zip(new, map(tuple, self._encode(new)), strict=True))
            self._characters += sum(map(len, new))
        return [list(chain.from_iterable(map(known.__getitem__, words))) for words in split]
