"""Training a classifier, from the user's texts to a calibrated model."""

from typing import Any

import numpy as np

from padless.data.files.arrays import Arrays
from padless.data.files.spool import Example, Spool
from padless.data.texts.inputs import Source
from padless.data.texts.labelled import stream_labelled
from padless.data.texts.labels import distinct_labels, label_key
from padless.data.texts.pairs import sides_of
from padless.errors import PadlessError
from padless.tasks.classify.scores import best_temperature, label_numbers, score
from padless.tasks.encoding.train import EncoderRun, Model
from padless.tasks.model import Troubles
from padless.training.data import MOST_VALIDATED, held_out
from padless.training.session import Session


def train(
    kind: type[Model], source: Source, labels: Source, valid: Source, columns: dict[str, Any], run: Session
) -> Model:
    training = EncoderRun(run, "mean")
    reading: dict[str, Any] = columns | {"encoding": run.encoding, "strict": run.strict}
    name, found, rows = stream_labelled(source, labels, **reading)
    data = run.spool("training", name, rows)
    names = _learnable_labels(data)
    if valid is None:
        data, held = _hold_out(data, run.options.seed)
    else:
        name, _, rows = stream_labelled(*sides_of(valid), usual=found, **reading)
        held = run.spool("validation", name, rows)
    held = held.sample(MOST_VALIDATED)
    texts, answers = zip(*held, strict=True)
    pairs = not isinstance(texts[0], str)
    where = f", from the columns {', '.join(filter(None, found))}" if found else ""
    # Before any work, this refuses a label that the training data lacks.
    label_numbers(answers, names, held.name, held.lines)
    run.say(f"{len(data):,} training texts, {len(held):,} for validation, {len(names)} labels{where}")
    training.prepare(data, lambda example: [example[0]] if isinstance(example[0], str) else example[0])
    names = training.in_order(names)
    right = label_numbers(answers, names, held.name, held.lines)

    def encode(lines: np.ndarray, examples: list[Example]) -> Arrays:
        texts, answers = zip(*examples, strict=True)
        if any(isinstance(text, str) == pairs for text in texts):
            raise PadlessError("some inputs are single texts and some are pairs; they must all be alike")
        ids, types, were_cut = training.tokenizer.marked(texts, training.longest)
        numbers = label_numbers(answers, names, data.name, lines)
        return {
            "ids": ids.ids,
            "lengths": ids.lengths,
            "types": types,
            "labels": numbers,
            "cut": lines[were_cut],
        }

    def judge(model: Model, tune: bool, briefly: bool) -> dict[str, Any]:
        count = 1 if briefly else len(held)
        logits = model.all_outputs(texts[:count], strict=False)
        if tune:
            model.saved.config.task["temperature"] = best_temperature(logits, right[:count])
        scores = score(logits.argmax(1), right[:count], names)
        return {"accuracy": scores["accuracy"], "macro_f1": scores["macro_f1"]}

    arrays, troubles = run.encode(data, held, encode, training.tokenizer), Troubles("line", run.strict)
    for part, encoded in zip((data, held), arrays, strict=True):
        for line in encoded["cut"].tolist():
            troubles.note(line, f"cut to {training.longest} tokens, in {part.name}")
    troubles.warn()
    task, facts = {"takes_pairs": pairs, "columns": found}, {"texts": len(data), "valid_texts": len(held)}
    return training.fit(kind, names, arrays, task, judge, facts)


def _learnable_labels(data: Spool) -> list[str]:
    names = distinct_labels(label for _, label in data)
    if len(names) < 2:
        raise PadlessError(f"{data.name} has the single label {names[0]!r}. A classifier needs two or more.")
    if len(names) > max(len(data) / 2, 20):
        raise PadlessError(
            f"{data.name} has {len(names):,} labels in {len(data):,} rows, such as {names[0]!r:.40}. "
            "Is that the right column? Name it with --label."
        )
    return names


def _hold_out(data: Spool, seed: int) -> tuple[Spool, Spool]:
    is_held = held_out(data, seed)
    # A label must be learned from at least once.
    learned, kept = set(map(label_key, {label for _, label in data.take(~is_held)})), is_held.copy()
    kept[is_held] = [label_key(label) in learned for _, label in data.take(is_held)]
    return data.take(~kept), data.take(kept if kept.any() else is_held)
