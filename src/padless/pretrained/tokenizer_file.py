"""A `tokenizer.json`, edited as JSON: building a large vocabulary takes long enough to do it only once."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import count
from typing import Protocol, TypeVar

import msgspec
import tokenizers
from msgspec import Raw, Struct, structs

from padless.checkpoint import damaged
from padless.errors import PadlessError
from padless.pretrained.keys import Json
from padless.pretrained.tokenizer_config import Token

Part = TypeVar("Part")
# What transformers' `clean_up_tokenization_spaces` writes with no space before it.
CLOSE_UP = ".", "?", "!", ",", "' ", "n't", "'m", "'s", "'ve", "'re"


class Step(Protocol):
    """A normaliser, a decoder or the like, from the `tokenizers` library."""

    def __getstate__(self) -> bytes: ...


class _Model(Struct):
    vocab: Raw
    merges: Raw = Raw()


class TokenizerFile:
    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        self._parts = self._decode(content, dict[str, Raw])
        self._model = self._decode(self._parts.get("model", b"{}"), _Model)
        self.added = self._decode(self._parts.get("added_tokens", b"[]"), list[Token])

    @property
    def algorithm(self) -> str:
        """Older files do not name it."""
        if self._model.merges:
            return "BPE"
        return "Unigram" if memoryview(self._model.vocab)[:1] == b"[" else "WordPiece"

    @property
    def size(self) -> int:
        return len(self._vocabulary) + sum(token.id >= len(self._vocabulary) for token in self.added)

    def get(self, part: str) -> Json:
        content = bytes(self._parts.get(part, b"null"))
        return {} if content == b"null" else self._decode(content, Json)

    def set(self, **parts: Step | Json | None) -> None:
        for name, part in parts.items():
            if part is None or isinstance(part, dict):
                self._parts[name] = Raw(msgspec.json.encode(part))
            else:
                self._parts[name] = Raw(part.__getstate__())

    def id_of(self, text: str) -> int:
        if found := [token.id for token in self.added if token.content == text]:
            return found[0]
        if text not in self._vocabulary:
            raise PadlessError(f"{self.name}'s tokenizer has no token {text}, which its settings name.")
        return self._vocabulary[text]

    def add_tokens(self, tokens: Iterable[Token]) -> None:
        """One that is there already stays as it is. One that the vocabulary lacks takes the next id."""
        known = {token.content for token in self.added}
        new: dict[str, Token] = {}
        for token in tokens:
            if token.content not in known:
                new.setdefault(token.content, token)
        free_ids = count(self.size if new else 0)
        for text, token in new.items():
            number = self._vocabulary[text] if text in self._vocabulary else next(free_ids)
            self.added.append(structs.replace(token, id=number))

    def read_in_texts(self, is_chosen: Callable[[Token], bool]) -> None:
        """padless reads a special token in a text as plain text, so these cease to be special."""
        for token in filter(is_chosen, self.added):
            token.special = False

    def marks(self) -> list[int]:
        """The ids that it puts around an empty text."""
        empty = {"type": "WordLevel", "vocab": {}, "unk_token": ""}
        bare = msgspec.json.encode({"model": empty, "post_processor": self.get("post_processor") or None})
        try:
            return tokenizers.Tokenizer.from_buffer(bare).encode("").ids
        except Exception as error:  # the library raises nothing narrower
            raise damaged(f"{self.name}'s tokenizer", error) from None

    def make_lowercase(self) -> None:
        steps = [{"type": "Lowercase"}, *filter(None, [self.get("normalizer")])]
        self.set(normalizer={"type": "Sequence", "normalizers": steps})

    def clean_up_spaces(self) -> None:
        closing = [
            {"type": "Replace", "pattern": {"String": f" {end}"}, "content": end.strip()} for end in CLOSE_UP
        ]
        steps = [*filter(None, [self.get("decoder")]), {"type": "Fuse"}, *closing]
        self.set(decoder={"type": "Sequence", "decoders": steps})

    def text(self) -> str:
        added = sorted(self.added, key=lambda token: token.id)
        return msgspec.json.encode({**self._parts, "added_tokens": added}).decode()

    @cached_property
    def _vocabulary(self) -> dict[str, int]:
        if self.algorithm != "Unigram":
            return self._decode(self._model.vocab, dict[str, int])
        pieces = self._decode(self._model.vocab, list[tuple[str, float]])
        return {piece: number for number, (piece, _) in enumerate(pieces)}

    def _decode(self, content: bytes | Raw, kind: type[Part]) -> Part:
        try:
            return msgspec.json.decode(content, type=kind)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise damaged(f"{self.name}'s tokenizer", error) from None
