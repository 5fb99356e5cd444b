"""Entity precision, recall and F1."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypedDict

from padless.data.tags.conll import Sentence
from padless.data.tags.splitting import Splitting
from padless.data.tags.tag_schemes import spans_of
from padless.errors import PadlessError


class Scores(TypedDict):
    f1: float
    entity_precision: float
    entity_recall: float
    f1_by_entity: dict[str, float]
    sentences: int


class Entity(NamedTuple):
    text: str
    label: str
    start: int  # `text` is the input's [start:end], in characters
    end: int


def as_written(sentences: Sequence[Sentence]) -> tuple[list[str], list[list[Entity]]]:
    """Each sentence as a text, which is all that a tagger is given in use, and its true entities."""
    splitting = Splitting.of(sentence.words for sentence in sentences)
    texts, entities = [], []
    for words, tags in sentences:
        text, starts = splitting.join(words)
        places = [
            (kind, starts[first], starts[last] + len(words[last])) for kind, first, last in spans_of(tags)
        ]
        texts.append(text)
        entities.append([Entity(text[start:end], kind, start, end) for kind, start, end in places])
    return texts, entities


def check_kinds(sentences: Iterable[Sentence], labels: Sequence[str], name: str) -> None:
    known = sorted({span.kind for span in spans_of(labels)})
    for sentence in sentences:
        for kind, first, _ in spans_of(sentence.tags):
            if kind not in known:
                raise PadlessError(
                    f"{name} tags {sentence.words[first]!r:.40} as {kind!r}, which is not one of "
                    f"the model's entities: {', '.join(known)}"
                )


def entity_scores(truths: Sequence[list[Entity]], claims: Sequence[list[Entity]]) -> Scores:
    """An entity counts only if its kind and both its ends are right."""
    hits = [set(true) & set(claimed) for true, claimed in zip(truths, claims, strict=True)]
    hit, claimed, true = map(_count_kinds, (hits, claims, truths))
    return {
        "f1": round(2 * hit.total() / max(claimed.total() + true.total(), 1), 4),
        "entity_precision": round(hit.total() / max(claimed.total(), 1), 4),
        "entity_recall": round(hit.total() / max(true.total(), 1), 4),
        "f1_by_entity": {
            kind: round(2 * hit[kind] / (claimed[kind] + true[kind]), 4) for kind in sorted(true)
        },
        "sentences": len(truths),
    }


def _count_kinds(texts: Iterable[Iterable[Entity]]) -> Counter[str]:
    return Counter(entity.label for entities in texts for entity in entities)
