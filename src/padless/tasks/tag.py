"""The entities in a text: names, places and the like, with where they stand."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np

from padless.core.errors import PadlessError
from padless.core.packing import Packed, offsets_of
from padless.data.arrays import Arrays
from padless.data.columns import Columns
from padless.data.conll import Sentence, read_tagged, spans_of, stream_tagged
from padless.data.inputs import Inputs
from padless.data.lines import File
from padless.data.pairs import check_texts, name_or_role
from padless.data.spool import Example
from padless.data.words import Words, windows
from padless.tasks.encoding.examples import NO_LABEL
from padless.tasks.encoding.model import EncoderModel
from padless.tasks.encoding.train import EncoderRun
from padless.training import start
from padless.training.preparing import MOST_VALIDATED, held_out
from padless.training.run import Run

TEXTS_AT_ONCE = 2048
OUTSIDE_BIASES = 0, -0.5, 0.5, -1, 1, -1.5, -2, -2.5, -3, -4  # the first of equals wins


class Entity(NamedTuple):
    text: str
    label: str
    start: int  # `text` is the input's [start:end], in characters
    end: int


class Tagger(EncoderModel):
    verb = "tag"

    def tag(self, texts: str | Iterable[str]) -> Any:
        """The entities of one text, or a list of them for each of a list. Long texts are tagged whole."""
        if isinstance(texts, str):
            return self.tag([texts])[0]
        found, remaining = [], iter(check_texts(texts, "texts"))
        blocks = iter(lambda: Words.of(list(islice(remaining, TEXTS_AT_ONCE)), self.tokenizer), [])
        for words, logits in (
            pair for block in blocks for pair in zip(block, self.token_logits(block), strict=True)
        ):
            spans = spans_of(self._tags(logits[words.tokens_at(words.starts)], self.habits.outside_bias))
            places = [(kind, words.starts[first], words.ends[last]) for kind, first, last in spans]
            found.append([Entity(words.text[start:end], kind, start, end) for kind, start, end in places])
        return found

    def tag_file(
        self,
        file: File | None,
        out: IO[str] | None = None,
        *,
        text: Columns = None,
        encoding: str | None = None,
    ) -> None:
        """Write a line of JSON for each line, or for each row of a table."""
        inputs = Inputs(file, text, encoding).single(self.verb)
        for rows, texts in inputs.blocks():
            columns = inputs.table.columns if inputs.table else []
            records = [row.record or dict(zip(columns, row.cells, strict=True)) for row in rows]
            for record, entities in zip(
                records or [{"text": one} for one in texts], self.tag(map(str, texts)), strict=True
            ):
                name = "new_entities" if "entities" in record else "entities"
                print(
                    json.dumps(record | {name: [one._asdict() for one in entities]}, ensure_ascii=False),
                    file=out,
                )
            (out or sys.stdout).flush()

    def token_logits(self, texts: Sequence[Words]) -> list[np.ndarray]:
        """(tokens, labels) for each text. A token's come from the window that it is most central in."""
        marks = self.tokenizer.marks
        room, before = self.longest - marks.count, len(marks.before)
        pieces = [(words, *window) for words in texts for window in windows(len(words.ids), room)]

        def work(batch: list[tuple[Words, slice, slice]]) -> list[np.ndarray]:
            ids = Packed.of([[*marks.before, *words.ids[seen], *marks.after] for words, seen, _ in batch])
            logits = self.run(ids)
            return [logits[top + before :][kept] for top, (*_, kept) in zip(ids.offsets, batch, strict=False)]

        done = self.in_batches(work, pieces, [seen.stop - seen.start + marks.count for _, seen, _ in pieces])
        everything = np.concatenate(
            [np.zeros((0, len(self.settings.labels))), *(part for run in done for part in run)]
        )
        return np.split(everything, offsets_of(np.array([len(words.ids) for words in texts], int))[1:])[:-1]

    def evaluate(self, source: Any, *, encoding: str | None = None) -> dict[str, Any]:
        """Entity precision, recall and F1 on a CoNLL file, or on `(words, tags)` pairs."""
        sentences = read_tagged(source, encoding)
        _check_kinds(sentences, self.settings.labels, source)
        tags = [self._tags(logits, self.habits.outside_bias) for logits in self._word_logits(sentences)]
        return _scores(sentences, tags) | {"sentences": len(sentences)}

    @classmethod
    def train(cls, source: Any, *, valid: Any = None, **options: Any) -> "Tagger":
        """From a CoNLL file, or from `(words, tags)` pairs; and `valid` likewise."""
        return start.train(cls, partial(_train, source, valid), **options)

    def _word_logits(self, sentences: list[Sentence]) -> list[np.ndarray]:
        texts = Words.of([" ".join(sentence.words) for sentence in sentences], self.tokenizer)
        found = zip(sentences, texts, self.token_logits(texts), strict=True)
        return [logits[words.tokens_at(_starts(sentence))] for sentence, words, logits in found]

    def _tags(self, logits: np.ndarray, outside_bias: float) -> list[str]:
        names = self.settings.labels
        bias = [outside_bias * (name == "O") for name in names]
        return [names[n] for n in (logits + bias).argmax(1).tolist()]


def _train(source: Any, valid: Any, run: Run) -> Tagger:
    training = EncoderRun(run, "none")
    data = run.spool("training", _name(source), enumerate(stream_tagged(source, run.encoding)))
    kinds = sorted({tag[2:] for _, tags in data for tag in tags} - {""})
    if not kinds:
        raise PadlessError(f"{data.name} has no entities: every tag is O")
    names = ["O", *(f"{role}-{kind}" for kind in kinds for role in "BI")]
    if valid is None:
        is_held = held_out(data, run.options.seed)
        data, held = data.take(~is_held), data.take(is_held)
    else:
        held = run.spool("validation", _name(valid), enumerate(stream_tagged(valid, run.encoding)))
    held = held.sample(MOST_VALIDATED)
    sentences = [Sentence(*example) for example in held]
    _check_kinds(sentences, names, valid)
    run.say(f"{len(data):,} training sentences, {len(held):,} for validation; kinds: {', '.join(kinds)}")
    training.prepare(data, lambda example: [" ".join(example[0])])
    names = training.in_order(names)

    def judge(model: Tagger, tune: bool, briefly: bool) -> dict[str, Any]:
        judged = sentences[:1] if briefly else sentences
        logits = model._word_logits(judged)
        biases = OUTSIDE_BIASES if tune else [model.habits.outside_bias]
        f1 = {bias: _scores(judged, [model._tags(one, bias) for one in logits])["f1"] for bias in biases}
        model.saved.config.task["outside_bias"] = best = max(f1, key=f1.__getitem__)
        return {"f1": f1[best]}

    arrays = run.encode(data, held, lambda _, block: _arrays(block, names, training), training.tokenizer)
    # Positions that training never reached mean nothing to a new model, so its windows stay within them.
    if not training.start:
        training.longest = max(int(arrays[0]["lengths"].max()), 16)
    facts = {"sentences": len(data), "valid_sentences": len(held)}
    return training.fit(Tagger, names, arrays, {}, judge, facts)


def _name(source: Any) -> str:
    return name_or_role(source, "the list")


def _starts(sentence: Sentence) -> np.ndarray:
    """Where each word starts once they are joined by spaces."""
    return offsets_of(np.array([len(word) + 1 for word in sentence.words]))[:-1]


def _check_kinds(sentences: list[Sentence], names: Sequence[str], source: Any) -> None:
    known = sorted({span.kind for span in spans_of(names)})
    for sentence in sentences:
        for kind, first, _ in spans_of(sentence.tags):
            if kind not in known:
                raise PadlessError(
                    f"{_name(source)} tags {sentence.words[first]!r:.40} as {kind!r}, which is not one of "
                    f"the model's entities: {', '.join(known)}"
                )


def _arrays(examples: list[Example], names: list[str], training: EncoderRun) -> Arrays:
    """Each word's tag goes on its first token, and its later parts, such as those of "@a_b", continue it."""
    marks, numbers = training.tokenizer.marks, {name: number for number, name in enumerate(names)}
    ids, labels = [], []
    texts = Words.of([" ".join(words) for words, _ in examples], training.tokenizer)
    for sentence, words in zip(map(Sentence._make, examples), texts, strict=True):
        tags, starts = np.full(len(words.ids), NO_LABEL), _starts(sentence)
        inside = np.array([numbers[re.sub("^B", "I", tag)] for tag in sentence.tags])
        tags[words.tokens_at(words.starts)] = inside[np.searchsorted(starts, words.starts, "right") - 1]
        tags[words.tokens_at(starts)] = [numbers[tag] for tag in sentence.tags]
        for seen, _ in windows(len(words.ids), training.longest - marks.count):
            ids.append([*marks.before, *words.ids[seen], *marks.after])
            labels.append(
                [NO_LABEL] * len(marks.before) + tags[seen].tolist() + [NO_LABEL] * len(marks.after)
            )
    packed = Packed.of(ids)
    return {
        "ids": packed.ids,
        "lengths": packed.lengths,
        "types": 0 * packed.ids,
        "labels": Packed.of(labels).ids,
    }


def _scores(sentences: list[Sentence], tags: list[list[str]]) -> dict[str, Any]:
    """An entity counts only if its kind and both its ends are right."""
    truths = {(n, *span) for n, sentence in enumerate(sentences) for span in spans_of(sentence.tags)}
    claims = {(n, *span) for n, found in enumerate(tags) for span in spans_of(found)}
    hit, claimed, true = (Counter(span[1] for span in spans) for spans in (truths & claims, claims, truths))
    return {
        "f1": round(2 * hit.total() / max(claimed.total() + true.total(), 1), 4),
        "entity_precision": round(hit.total() / max(claimed.total(), 1), 4),
        "entity_recall": round(hit.total() / max(true.total(), 1), 4),
        "f1_by_entity": {
            kind: round(2 * hit[kind] / (claimed[kind] + true[kind]), 4) for kind in sorted(true)
        },
    }
