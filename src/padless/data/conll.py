"""Sentences whose words carry entity tags."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from padless.core.errors import PadlessError
from padless.data.lines import read_blocks
from padless.data.pairs import check_texts, tidy

TAG = re.compile(r"[Oo0]|([BIESLUbieslu])[-_](\S+)")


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
    sentences = _from_file(source, encoding) if is_file else _from_lists(source)
    if (first := next(sentences, None)) is None:
        raise PadlessError(f"{source if is_file else 'the list'} holds no sentences")
    yield first
    yield from sentences


def _sentence(entries: list[tuple[str, str, str]]) -> Sentence:
    """From each word, its tag, and where it stands."""
    for word, tag, where in entries:
        if not TAG.fullmatch(tag):
            raise PadlessError(
                f"{where}: {tag!r:.40} after {word!r:.40} is not a tag. Use O, B-type or I-type."
            )
    tags = ["O"] * len(entries)
    for kind, first, last in spans_of([tag for _, tag, _ in entries]):
        tags[first : last + 1] = [f"B-{kind}"] + [f"I-{kind}"] * (last - first)
    return Sentence([tidy(word) for word, _, _ in entries], tags)


def _from_lists(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> Iterator[Sentence]:
    for number, (words, tags) in enumerate(pairs, 1):
        if len(words) != len(tags) or not len(words):
            raise PadlessError(f"sentence {number} has {len(words)} words and {len(tags)} tags")
        entries = zip(check_texts(words, "words"), check_texts(tags, "tags"), strict=True)
        yield _sentence([(word, tag, f"sentence {number}") for word, tag in entries])


def _from_file(path: Any, encoding: str | None) -> Iterator[Sentence]:
    """The word is a line's first field and the tag its last. A blank line ends a sentence."""
    entries: list[tuple[str, str, str]] = []
    for number, line in enumerate(chain(chain.from_iterable(read_blocks(path, encoding)), [""]), 1):
        fields = [field.strip() for field in line.strip().split("\t" if "\t" in line.strip() else None)]
        if not fields or fields[0] == "-DOCSTART-":
            if entries:
                yield _sentence(entries)
            entries = []
        elif line.startswith("# ") and not entries and not TAG.fullmatch(fields[-1]):
            continue  # a comment; "#" with a tag is a word
        elif len(fields) == 1:
            raise PadlessError(
                f"{path}, line {number}: {line!r:.40} has no tag. Each line is a word, then its tag."
            )
        else:
            entries.append((fields[0], fields[-1], f"{path}, line {number}"))
