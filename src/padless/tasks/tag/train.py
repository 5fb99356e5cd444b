"""Training a tagger, from scratch or from a pretrained encoder."""

from typing import TYPE_CHECKING

import msgspec
import numpy as np

from padless.data.files.arrays import Arrays
from padless.data.files.spool import Example, Spool
from padless.data.tags.conll import Sentence, name_of_tagged, stream_tagged
from padless.data.tags.splitting import Splitting
from padless.data.tags.words import Words, windows
from padless.data.texts.inputs import Source
from padless.errors import PadlessError
from padless.model.packing import Packed, offsets_of
from padless.tasks.encoding.examples import NO_LABEL
from padless.tasks.encoding.train import EncoderRun
from padless.tasks.tag.scores import as_written, check_kinds, entity_scores
from padless.training.data import MOST_VALIDATED, held_out
from padless.training.session import Session

if TYPE_CHECKING:
    from padless.tasks.tag.model import Tagger

OUTSIDE_BIASES = 0, -0.5, 0.5, -1, 1, -1.5, -2, -2.5, -3, -4  # the first of equals wins
SENTENCES_TO_JUDGE_SPLITTING = 5000
SHORTEST_WINDOW = 16  # tokens


def train_tagger(source: Source, valid: Source, run: Session) -> "Tagger":
    training = EncoderRun(run, "none")
    data = _spool(run, "training", source)
    kinds = sorted({tag[2:] for _, tags in data for tag in tags} - {""})
    if not kinds:
        raise PadlessError(f"{data.name} has no entities: every tag is O")
    labels = ["O", *(f"{role}-{kind}" for kind in kinds for role in "BI")]
    if valid is None:
        is_held = held_out(data, run.options.seed)
        data, held = data.take(~is_held), data.take(is_held)
    else:
        held = _spool(run, "validation", valid)
    held = held.sample(MOST_VALIDATED)
    sentences = [Sentence(*example) for example in held]
    check_kinds(sentences, labels, held.name)
    run.say(f"{len(data):,} training sentences, {len(held):,} for validation; kinds: {', '.join(kinds)}")

    splitting = _choose_splitting(run, data)
    spacing = splitting.spaced if splitting else " ".join
    training.prepare(data, lambda example: [spacing(example[0])])
    if splitting:
        training.tokenizer = splitting.built_into(training.tokenizer)
    labels = training.in_order(labels)
    texts, truths = as_written(sentences)

    def judge(model: "Tagger", tune: bool, briefly: bool) -> dict[str, float]:
        count = 1 if briefly else len(texts)
        readings = model.read(texts[:count])
        biases = OUTSIDE_BIASES if tune else [model.task_settings.outside_bias]
        f1 = {bias: entity_scores(truths[:count], model.entities(readings, bias))["f1"] for bias in biases}
        model.saved.config.task["outside_bias"] = best = max(f1, key=f1.__getitem__)
        return {"f1": f1[best]}

    def encode(_: np.ndarray, block: list[Example]) -> Arrays:
        return _arrays([Sentence(*example) for example in block], labels, training, splitting)

    arrays = run.encode(data, held, encode, training.tokenizer)
    # Positions that training never reached mean nothing to a new model, so its windows stay within them.
    if not training.start:
        training.longest = max(int(arrays[0]["lengths"].max()), SHORTEST_WINDOW)
    facts = {"sentences": len(data), "valid_sentences": len(held)}
    return training.fit(run.task, labels, arrays, {"splitting": msgspec.to_builtins(splitting)}, judge, facts)


def _spool(run: Session, role: str, source: Source) -> Spool:
    return run.spool(role, name_of_tagged(source), enumerate(stream_tagged(source, run.encoding)))


def _choose_splitting(run: Session, data: Spool) -> Splitting | None:
    """None for a resumed run that began without one: it goes on with its words joined by spaces."""
    if run.earlier and run.earlier.saved.config.task.get("splitting") is None:
        return None
    return Splitting.of(words for words, _ in data.sample(SENTENCES_TO_JUDGE_SPLITTING))


def _join_with_spaces(words: list[str]) -> tuple[str, list[int]]:
    return " ".join(words), offsets_of(np.array([len(word) + 1 for word in words]))[:-1].tolist()


def _arrays(
    sentences: list[Sentence], labels: list[str], training: EncoderRun, splitting: Splitting | None
) -> Arrays:
    """Each word's tag goes on its first token, and its later parts, such as those of "@a_b", continue it."""
    marks, numbers = training.tokenizer.marks, {label: number for number, label in enumerate(labels)}
    continuing = {label: numbers["O" if label == "O" else f"I{label[1:]}"] for label in labels}
    joined = [splitting.join(words) if splitting else _join_with_spaces(words) for words, _ in sentences]
    texts = Words.of([text for text, _ in joined], training.tokenizer, splitting)
    before, after = [NO_LABEL] * len(marks.before), [NO_LABEL] * len(marks.after)
    ids, targets = [], []
    for sentence, (_, starts), words in zip(sentences, joined, texts, strict=True):
        tags = np.full(len(words.ids), NO_LABEL)
        inside = np.array([continuing[tag] for tag in sentence.tags])
        tags[words.tokens_at(words.starts)] = inside[np.searchsorted(starts, words.starts, "right") - 1]
        # Backwards, so that of several words in one token the first gives the tag.
        tags[words.tokens_at(starts[::-1])] = [numbers[tag] for tag in reversed(sentence.tags)]
        for seen, _ in windows(len(words.ids), training.longest - marks.count):
            ids.append([*marks.before, *words.ids[seen], *marks.after])
            targets.append([*before, *tags[seen].tolist(), *after])
    packed = Packed.of(ids)
    return {
        "ids": packed.ids,
        "lengths": packed.lengths,
        "types": np.zeros_like(packed.ids),
        "labels": Packed.of(targets).ids,
    }
