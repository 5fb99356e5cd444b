"""Sentences whose words carry entity tags."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import chain, islice
from typing import NamedTuple

from padless.data.files.lines import is_file, name_of, suffix_of
from padless.data.tables.rows import Table, plain_name
from padless.data.tags.conll_columns import WORD_NAMES, Entry, read_entries
from padless.data.tags.tag_schemes import OUTSIDE, parse_tag, spans_of
from padless.data.texts.columns import read_text_table
from padless.data.texts.in_memory import check_texts, values_of
from padless.data.texts.inputs import Source, is_frame
from padless.data.texts.pairs import tidy
from padless.errors import PadlessError

FORMS = "a CoNLL file, (words, tags) pairs, or a table with a list of words and a list of tags in each row"
HOLD_LISTS = ".json", ".jsonl", ".ndjson", ".parquet"
WORDS_NAMES = ["tokens", "words", *sorted(WORD_NAMES)]
TAGS_NAMES = ["nertags", "ner", "tags", "labels", "tag", "label"]


class Sentence(NamedTuple):
    words: list[str]
    tags: list[str]  # O, B-type or I-type


def name_of_tagged(source: Source) -> str:
    if is_file(source):
        return name_of(source)
    return "the table" if is_frame(source) else "the list"


def read_tagged(source: Source, encoding: str | None = None) -> list[Sentence]:
    return list(stream_tagged(source, encoding))


def stream_tagged(source: Source, encoding: str | None = None) -> Iterator[Sentence]:
    """From any of the `FORMS`, as it is read."""
    name, is_empty = name_of_tagged(source), True
    kinds: dict[str, str] = {}
    for entries in _entries(source, encoding):
        sentence = _sentence(entries, f"{name}, line" if is_file(source) else "sentence", kinds)
        if sentence.words:
            is_empty = False
            yield sentence
    if is_empty:
        raise PadlessError(f"{name} holds no sentences")


def _entries(source: Source, encoding: str | None) -> Iterator[list[Entry]]:
    if is_file(source) and suffix_of(source) not in HOLD_LISTS:
        return read_entries(source, encoding)
    if is_file(source) or is_frame(source):
        return _from_table(read_text_table(source, [], encoding))
    remaining = iter(values_of(source, "tagged sentences", FORMS))
    first = list(islice(remaining, 1))
    if first and isinstance(first[0], Mapping):
        return _from_table(read_text_table(chain(first, remaining), [], encoding))
    return _from_pairs(chain(first, remaining))


def _sentence(entries: list[Entry], where: str, kinds: dict[str, str]) -> Sentence:
    """`kinds` keeps the first spelling of each, so that LOC and Loc are one."""
    written = []
    for word, text, number in entries:
        if not (tag := parse_tag(text)):
            raise PadlessError(
                f"{where} {number}: {text!r:.40} after {word!r:.40} is not a tag. Use O, B-type or I-type."
            )
        kind = kinds.setdefault(tag.kind.casefold(), tag.kind)
        written.append("O" if tag.role == OUTSIDE else f"{tag.role}-{kind}")
    words, tags = [tidy(word) for word, _, _ in entries], ["O"] * len(entries)
    for kind, first, last in spans_of(written):
        role = "B"
        for place in range(first, last + 1):
            if words[place]:
                tags[place], role = f"{role}-{kind}", "I"
    # A space may be listed as a word, but a tagger sees none.
    return Sentence(
        [word for word in words if word], [tag for word, tag in zip(words, tags, strict=True) if word]
    )


def _from_pairs(pairs: Iterable[object]) -> Iterator[list[Entry]]:
    for number, pair in enumerate(pairs, 1):
        if isinstance(pair, str) or not isinstance(pair, Sized) or len(pair) != 2:
            raise PadlessError(f"sentence {number} is {pair!r:.60}. Give {FORMS}.")
        words, tags = values_of(pair, f"sentence {number}")
        yield _paired(words, tags, f"sentence {number}", number)


def _from_table(table: Table) -> Iterator[list[Entry]]:
    names = [plain_name(column) for column in table.columns]
    places = []
    for usual in WORDS_NAMES, TAGS_NAMES:
        found = [names.index(name) for name in usual if name in names]
        if not found:
            raise PadlessError(f"{table.name} needs columns called tokens and tags. {table.listing()}")
        places.append(found[0])
    for row in table.rows():
        words, tags = (_as_list(row.cells[place]) for place in places)
        yield _paired(words, tags, f"{table.name}, line {row.line}", row.line)


def _as_list(cell: str) -> object:
    """A table holds a list as JSON."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        return cell


def _paired(words: object, tags: object, where: str, number: int) -> list[Entry]:
    if isinstance(words, str) and isinstance(tags, list | tuple) and len(words) == len(tags):
        words = list(words)  # a text that is tagged by characters
    listed_words = list(values_of(words, f"{where}: its words", "a list of the whole sentence's words"))
    listed_tags = list(values_of(tags, f"{where}: its tags", "a list with a tag for each word"))
    if len(listed_words) != len(listed_tags) or not listed_words:
        raise PadlessError(f"{where} has {len(listed_words)} words and {len(listed_tags)} tags")
    if any(isinstance(tag, int) for tag in listed_tags):
        raise PadlessError(f"{where}: its tags are numbers. Give their names, such as O and B-PER.")
    entries = zip(
        check_texts(listed_words, f"{where}: words"), check_texts(listed_tags, f"{where}: tags"), strict=True
    )
    return [(word, tag, number) for word, tag in entries]
