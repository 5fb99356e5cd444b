"""Sentences whose words carry entity tags."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from padless.core.errors import PadlessError
from padless.data.conll_columns import TAG, Entry, read_entries
from padless.data.pairs import check_texts, tidy


class Sentence(NamedTuple):
    words: list[str]
    tags: list[str]  # O, B-type or I-type


class Span(NamedTuple):
    kind: str
    first: int
    last: int


def spans_of(tags: Sequence[str]) -> list[Span]:
    """As in CoNLL's scorer, an I- that continues nothing starts an entity. BIOES and BILOU work too."""
    spans: list[Span] = []
    is_open = False
    for place, tag in enumerate(tags):
        if tag == "O":  # nearly all are
            is_open = False
            continue
        found = TAG.fullmatch(tag)
        role, kind = (found[1].upper(), found[2]) if found and found[1] else ("O" if found else "I", tag)
        if role in "IEL" and is_open and spans[-1].kind == kind:
            spans[-1] = spans[-1]._replace(last=place)
        elif role != "O":
            spans.append(Span(kind, place, place))
        is_open = role in "BI"
    return spans


def read_tagged(source: Any, encoding: str | None = None) -> list[Sentence]:
    return list(stream_tagged(source, encoding))


def stream_tagged(source: Any, encoding: str | None = None) -> Iterator[Sentence]:
    """From a CoNLL file as it is read, or from `(words, tags)` pairs."""
    is_file = isinstance(source, str | os.PathLike)
    listed = read_entries(source, encoding) if is_file else _from_lists(source)
    kinds: dict[str, str] = {}
    entries = None
    for entries in listed:
        yield _sentence(entries, f"{source}, line" if is_file else "sentence", kinds)
    if entries is None:
        raise PadlessError(f"{source if is_file else 'the list'} holds no sentences")


def _sentence(entries: list[Entry], where: str, kinds: dict[str, str]) -> Sentence:
    """`kinds` keeps the first spelling of each, so that LOC and Loc are one."""
    written = []
    for word, tag, number in entries:
        if not (found := TAG.fullmatch(tag)):
            raise PadlessError(
                f"{where} {number}: {tag!r:.40} after {word!r:.40} is not a tag. Use O, B-type or I-type."
            )
        written.append(f"{found[1]}-{kinds.setdefault(found[2].casefold(), found[2])}" if found[1] else "O")
    tags = ["O"] * len(entries)
    for kind, first, last in spans_of(written):
        tags[first : last + 1] = [f"B-{kind}"] + [f"I-{kind}"] * (last - first)
    return Sentence([tidy(word) for word, _, _ in entries], tags)


def _from_lists(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> Iterator[list[Entry]]:
    for number, (words, tags) in enumerate(pairs, 1):
        if len(words) != len(tags) or not len(words):
            raise PadlessError(f"sentence {number} has {len(words)} words and {len(tags)} tags")
        entries = zip(check_texts(words, "words"), check_texts(tags, "tags"), strict=True)
        yield [(word, tag, number) for word, tag in entries]
