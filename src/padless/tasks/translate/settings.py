"""What a translator's folder says about how to run it."""

from dataclasses import replace
from itertools import chain
from typing import Annotated

from msgspec import Meta, Struct

from padless.checkpoint import CONFIG, Folder, damaged
from padless.data.tokens.tokenizer import Tokenizer
from padless.runtime.beam_search import Search
from padless.runtime.penalties import Penalties
from padless.tasks.model import LONGEST_TEXT

MOST_TOKENS = 10**9  # bounds every count, so that no sum overflows in a kernel

TokenId = Annotated[int, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0, le=MOST_TOKENS)]


class TranslatorSettings(Struct, kw_only=True, frozen=True):
    """What a translator's training data looked like. The defaults serve a model trained elsewhere."""

    columns: tuple[str, ...] = ()  # the source's and the target's, if it was trained on a table
    sentence_rules: str | None = None  # whose rules split a line into sentences, if any
    # A sentence of more tokens is translated in parts.
    longest_source: Annotated[int, Meta(gt=1, le=MOST_TOKENS)] = LONGEST_TEXT
    # Output stops at `output_ratio` tokens for each of the source's, and `output_slack` more.
    output_ratio: Annotated[float, Meta(ge=0, le=MOST_TOKENS)] = 2.0
    output_slack: Annotated[int, Meta(gt=0, le=MOST_TOKENS)] = 64
    int8_keeps_score: bool = False
    # An imported model's generation settings:
    beam: Annotated[int, Meta(gt=0, le=256)] = 5
    length_penalty: Annotated[float, Meta(ge=0, le=5)] = 1.0
    shortest_output: Count = 1
    no_repeat_ngram: Count = 0
    first_id: TokenId | None = None  # that every output starts with
    other_end_ids: tuple[TokenId, ...] = ()  # besides the tokenizer's
    banned_ids: tuple[TokenId, ...] = ()
    banned_first_ids: tuple[TokenId, ...] = ()
    banned_phrases: tuple[Annotated[tuple[TokenId, ...], Meta(min_length=2)], ...] = ()
    repetition_penalty: Annotated[float, Meta(ge=0.001, le=1000)] = 1.0
    renormalise: bool = False
    marks_source: bool = False  # with what its tokenizer puts before a text

    @property
    def forced_ids(self) -> list[int]:
        """That every output starts with."""
        return [] if self.first_id is None else [self.first_id]

    def source_start(self, tokenizer: Tokenizer) -> list[int]:
        return tokenizer.marks.before if self.marks_source else []

    def check_fits(self, vocab_size: int, folder: Folder) -> None:
        """Kernels do not check their indices, so every id must be a row of the model."""
        named = [self.first_id or 0, *self.other_end_ids, *self.banned_ids, *self.banned_first_ids]
        if (largest := max(chain(named, *self.banned_phrases))) >= vocab_size:
            raise damaged(f"{folder}/{CONFIG}", f"it names token {largest}, and the model has {vocab_size}")
        if len(set(self.banned_ids)) >= vocab_size - 2:  # padding and the start are banned too
            raise damaged(f"{folder}/{CONFIG}", "it bans every token")

    def added_to(self, search: Search) -> Search:
        """The search with the model's own bans, ends and penalties."""
        penalties = Penalties(
            self.repetition_penalty, self.banned_phrases, self.banned_first_ids, self.renormalise
        )
        return replace(
            search,
            banned=tuple(sorted({*search.banned, *self.banned_ids})),
            other_end_ids=tuple(sorted(set(self.other_end_ids) - {search.end_id})),
            penalties=None if penalties == Penalties() else penalties,
        )
