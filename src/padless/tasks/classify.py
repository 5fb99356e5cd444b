"""A label for each text, or for each pair of texts."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import tee
from typing import IO, Any, NamedTuple

import numpy as np

from padless.core.errors import PadlessError
from padless.data.arrays import Arrays
from padless.data.columns import Columns
from padless.data.inputs import Answers, Inputs
from padless.data.labelled import distinct_labels, label_key, read_labelled, stream_labelled
from padless.data.lines import File
from padless.data.pairs import check_inputs
from padless.data.spool import Example, Spool
from padless.data.tokenizer import Text
from padless.tasks.encoding.model import EncoderModel
from padless.tasks.encoding.train import EncoderRun
from padless.tasks.model import Troubles
from padless.training import session
from padless.training.data import MOST_VALIDATED, held_out
from padless.training.session import Session

CONFUSIONS_SHOWN = 5


class Prediction(NamedTuple):
    """Both are None for a blank text."""

    label: str | None
    probability: float | None


class Classifier(EncoderModel):
    verb = "classify"

    @property
    def labels(self) -> tuple[str, ...]:
        return self.settings.labels

    def classify(self, texts: str | Iterable[Text], *, strict: bool = False) -> Any:
        """A `Prediction` for one text, or a list of them for a list of texts or of pairs."""
        if isinstance(texts, str):
            return self.classify([texts], strict=strict)[0]
        listed = check_inputs(texts)
        return self._predictions(listed, self.logits(listed, strict=strict))

    def probabilities(self, texts: Iterable[Text], *, strict: bool = False) -> np.ndarray:
        """(texts, labels)."""
        return self._probabilities(self.logits(texts, strict=strict))

    def logits(self, texts: Iterable[Text], *, strict: bool = False) -> np.ndarray:
        return np.concatenate(list(self.outputs([check_inputs(texts)], strict)))

    def classify_file(
        self,
        file: File | None,
        out: IO[str] | None = None,
        *,
        text: Columns = None,
        encoding: str | None = None,
        strict: bool = False,
    ) -> None:
        """Write a label and its probability for each line, or beside each row of a table."""
        inputs = Inputs(
            file, text, encoding, usual=self.habits.columns[:-1], pairs=bool(self.habits.takes_pairs)
        )
        answers = Answers(inputs, ["predicted", "probability"], out or sys.stdout)
        blocks, again = tee(inputs.blocks())
        for logits in self.outputs((texts for _, texts in blocks), strict):
            rows, texts = next(again)
            answers.write(rows, self._predictions(texts, logits))

    def evaluate(
        self, source: Any, labels: Any = None, *, strict: bool = False, **reading: Any
    ) -> dict[str, Any]:
        """Accuracy, macro F1 and the most confused labels, on a table or on texts and their labels."""
        data = read_labelled(source, labels, strict=strict, usual=self.habits.columns, **reading)
        right = _numbered(data.labels, self.labels, data.name, data.lines)
        return _scores(self.logits(data.texts, strict=strict), right, self.labels) | {
            "texts": len(data),
            "precision": self.machine.precision,
        }

    @classmethod
    def train(
        cls,
        source: Any,
        labels: Any = None,
        *,
        valid: Any = None,
        text: Columns = None,
        label: str | None = None,
        **options: Any,
    ) -> "Classifier":
        """From a table, or from texts or pairs and their labels. `valid` is a table or `(texts, labels)`."""
        columns = {"text": text, "label": label}
        return session.train(cls, partial(_train, source, labels, valid, columns), **options)

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        if self.habits.labels_exclude:
            return np.exp(_log_softmax(logits / self.habits.temperature))
        return np.exp(-np.logaddexp(0, -logits))

    def _predictions(self, texts: list[Text], logits: np.ndarray) -> list[Prediction]:
        best = zip(logits.argmax(1).tolist(), self._probabilities(logits).max(1).tolist(), texts, strict=True)
        return [
            Prediction(self.labels[number], round(chance, 4))
            if "".join(text).strip()
            else Prediction(None, None)
            for number, chance, text in best
        ]


def _train(source: Any, labels: Any, valid: Any, columns: dict[str, Any], run: Session) -> Classifier:
    training = EncoderRun(run, "mean")
    reading: dict[str, Any] = columns | {"encoding": run.encoding, "strict": run.strict}
    name, found, rows = stream_labelled(source, labels, **reading)
    data = run.spool("training", name, rows)
    names = _learnable_labels(data)
    if valid is None:
        data, held = _hold_out(data, run.options.seed)
    else:
        name, _, rows = stream_labelled(
            *(valid if isinstance(valid, tuple) else [valid]), usual=found, **reading
        )
        held = run.spool("validation", name, rows)
    held = held.sample(MOST_VALIDATED)
    texts, answers = zip(*held, strict=True)
    pairs, where = not isinstance(texts[0], str), f", from the columns {', '.join(found)}" * bool(found)
    _numbered(answers, names, held.name, held.lines)  # refuses a label that training lacks, before any work
    run.say(f"{len(data):,} training texts, {len(held):,} for validation, {len(names)} labels{where}")
    training.prepare(data, lambda example: [example[0]] if isinstance(example[0], str) else example[0])
    names = training.in_order(names)
    right = _numbered(answers, names, held.name, held.lines)

    def encode(lines: np.ndarray, examples: list[Example]) -> Arrays:
        texts, answers = zip(*examples, strict=True)
        if any(isinstance(text, str) == pairs for text in texts):
            raise PadlessError("some inputs are single texts and some are pairs; they must all be alike")
        ids, types, were_cut = training.tokenizer.marked(texts, training.longest)
        numbers = _numbered(answers, names, data.name, lines)
        return {
            "ids": ids.ids,
            "lengths": ids.lengths,
            "types": types,
            "labels": numbers,
            "cut": lines[were_cut],
        }

    def judge(model: Classifier, tune: bool, briefly: bool) -> dict[str, Any]:
        count = 1 if briefly else len(held)
        logits = model.logits(texts[:count])
        if tune:
            model.saved.config.task["temperature"] = _best_temperature(logits, right[:count])
        scores = _scores(logits, right[:count], names)
        return {"accuracy": scores["accuracy"], "macro_f1": scores["macro_f1"]}

    arrays, troubles = run.encode(data, held, encode, training.tokenizer), Troubles("line", run.strict)
    for part, encoded in zip((data, held), arrays, strict=True):
        for line in encoded["cut"].tolist():
            troubles.note(line, f"cut to {training.longest} tokens, in {part.name}")
    troubles.warn()
    task, facts = {"takes_pairs": pairs, "columns": found}, {"texts": len(data), "valid_texts": len(held)}
    return training.fit(Classifier, names, arrays, task, judge, facts)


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


def _numbered(labels: Sequence[str], names: Sequence[str], file: str, lines: Any) -> np.ndarray:
    numbers = {label_key(name): number for number, name in enumerate(names)}
    if not any(key.isdecimal() for key in numbers):  # a label may also be given by its number
        numbers |= {str(number): number for number in numbers.values()}
    found = {label: numbers.get(label_key(label)) for label in dict.fromkeys(labels)}
    for label, number in found.items():
        if number is None:
            known = ", ".join(names[:10]) + ", ..." * (len(names) > 10)
            raise PadlessError(
                f"{file}, line {lines[labels.index(label)]}: the label {label!r:.60} is not one of the "
                f"model's: {known}"
            )
    return np.array([found[label] for label in labels])


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def _best_temperature(logits: np.ndarray, right: np.ndarray) -> float:
    """By likelihood. As in Platt's method, a few right answers are not taken to prove certainty."""
    doubt = 1 / (len(right) + 2)

    def surprise(temperature: float) -> float:
        logs = _log_softmax(logits / temperature)
        return -(1 - doubt) * logs[np.arange(len(right)), right].mean() - doubt * logs.mean()

    return round(float(min(np.geomspace(0.2, 5, 65), key=surprise)), 3)


def _scores(logits: np.ndarray, right: np.ndarray, names: Any) -> dict[str, Any]:
    found = logits.argmax(1)
    hits, claims, truths = (
        np.bincount(x, minlength=len(names)) for x in (right[found == right], found, right)
    )
    present = claims + truths > 0
    mistakes = Counter(zip(right[found != right].tolist(), found[found != right].tolist(), strict=True))
    return {
        "accuracy": round(float(np.mean(found == right)), 4),
        "macro_f1": round(float(np.mean(2 * hits[present] / (claims + truths)[present])), 4),
        "most_confused": [
            {"label": names[truth], "taken_for": names[claim], "times": times}
            for (truth, claim), times in mistakes.most_common(CONFUSIONS_SHOWN)
        ],
    }
