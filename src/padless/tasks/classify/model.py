"""The classifier that users hold."""

import math
import sys
from collections.abc import Sequence
from functools import partial
from itertools import tee
from typing import IO, Annotated, Any, NamedTuple, overload

import numpy as np
from msgspec import Meta

from padless.data.texts.columns import Columns
from padless.data.texts.in_memory import Text
from padless.data.texts.inputs import Answers, Inputs, Source
from padless.data.texts.labelled import read_labelled
from padless.errors import PadlessError
from padless.tasks.classify.scores import label_numbers, log_softmax, score
from padless.tasks.encoding.model import EncoderModel, EncoderTaskSettings

DECIMALS = 4
# Significant digits of a probability's distance from 0 or 1. A score needs all that its logit has.
DIGITS_OF_A_PROBABILITY, DIGITS_OF_A_SCORE = 2, 8


class ClassifierSettings(EncoderTaskSettings, kw_only=True, frozen=True):
    takes_pairs: bool | None = None  # None where it is not known
    columns: tuple[str, ...] = ()  # that it was trained on: the texts', then the label's
    temperature: Annotated[float, Meta(gt=0)] = 1.0  # divides the logits, to calibrate the probabilities
    labels_exclude: bool = True  # each other


class Prediction(NamedTuple):
    """Both are None for a blank text."""

    label: str | None
    probability: float | None


class Classifier(EncoderModel):
    """Its verbs take texts or pairs in any form that `Inputs` does, and `text` names a table's columns."""

    verb, task_settings_type = "classify", ClassifierSettings
    task_settings: ClassifierSettings

    @property
    def labels(self) -> tuple[str, ...]:
        return self.settings.labels

    @overload
    def classify(self, texts: str, *, strict: bool = False) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def classify(
        self, texts: object, *, text: Columns = None, encoding: str | None = None, strict: bool = False
    ) -> list[Prediction]: ...
    def classify(
        self, texts: Source, *, text: Columns = None, encoding: str | None = None, strict: bool = False
    ) -> Prediction | list[Prediction]:
        """A `Prediction` for one string, and otherwise a list with one for each text or pair."""
        listed = list(Inputs.to_run(texts, text, encoding, **self._reading))
        found = self._predictions(listed, self.all_outputs(listed, strict))
        return found[0] if isinstance(texts, str) else found

    def probabilities(
        self, texts: Source, *, text: Columns = None, encoding: str | None = None, strict: bool = False
    ) -> np.ndarray:
        """(texts, labels), or (labels,) for one string."""
        return self._probabilities(self.logits(texts, text=text, encoding=encoding, strict=strict))

    def logits(
        self, texts: Source, *, text: Columns = None, encoding: str | None = None, strict: bool = False
    ) -> np.ndarray:
        """(texts, labels), or (labels,) for one string."""
        found = self.all_outputs(list(Inputs.to_run(texts, text, encoding, **self._reading)), strict)
        return found[0] if isinstance(texts, str) else found

    def classify_file(
        self,
        file: Source,
        out: IO[str] | None = None,
        *,
        text: Columns = None,
        encoding: str | None = None,
        strict: bool = False,
    ) -> None:
        """Write a label and its probability for each line, or beside each row of a table."""
        inputs = Inputs(file, text, encoding, **self._reading)
        answers = Answers(inputs, ["predicted", "probability"], out or sys.stdout)
        blocks, again = tee(inputs.blocks())
        for logits in self.outputs((texts for _, texts in blocks), strict):
            rows, texts = next(again)
            answers.write(rows, self._predictions(texts, logits))

    def evaluate(
        self,
        source: Source,
        labels: Source = None,
        *,
        text: Columns = None,
        label: str | None = None,
        encoding: str | None = None,
        strict: bool = False,
    ) -> dict[str, Any]:
        """Accuracy, macro F1 and the most confused labels, on a table or on texts and their labels."""
        reading = self._reading | {"usual": self.task_settings.columns}
        data = read_labelled(
            source, labels, text=text, label=label, encoding=encoding, strict=strict, **reading
        )
        right = label_numbers(data.labels, self.labels, data.name, data.lines)
        found = self.logits(data.texts, strict=strict).argmax(1)
        return score(found, right, self.labels) | {"texts": len(data), "precision": self.machine.precision}

    @classmethod
    def train(
        cls,
        source: Source,
        labels: Source = None,
        *,
        valid: Source = None,
        text: Columns = None,
        label: str | None = None,
        **options: Any,
    ) -> "Classifier":
        """From a table, or from texts or pairs and their labels. `valid` is a table or `(texts, labels)`."""
        from padless.tasks.classify.train import train  # running a model needs none of it
        from padless.training import session

        columns = {"text": text, "label": label}
        return session.train(cls, partial(train, cls, source, labels, valid, columns), **options)

    def check_inputs(self, texts: Sequence[Text]) -> None:
        pairs = self.task_settings.takes_pairs
        if pairs is not None and any(isinstance(text, str) == pairs for text in texts):
            raise PadlessError(
                "this model was trained on pairs of texts. Give pairs, or name two columns with --text."
                if pairs
                else "this model was trained on single texts. Give no pairs, or name one column with --text."
            )

    @property
    def _reading(self) -> dict[str, Any]:
        """How its columns are found when none are named."""
        pairs = self.task_settings.takes_pairs
        ranks = pairs is None and len(self.labels) == 1  # as an imported cross-encoder does
        return {"usual": self.task_settings.columns[:-1], "pairs": bool(pairs), "ranks": ranks}

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        logits = logits.astype(np.float64)  # in float32, high scores would all be 1
        if self.task_settings.labels_exclude:
            return np.exp(log_softmax(logits / self.task_settings.temperature))
        return np.exp(-np.logaddexp(0, -logits))

    def _predictions(self, texts: Sequence[Text], logits: np.ndarray) -> list[Prediction]:
        digits = DIGITS_OF_A_PROBABILITY if self.task_settings.labels_exclude else DIGITS_OF_A_SCORE
        best = zip(logits.argmax(1).tolist(), self._probabilities(logits).max(1).tolist(), texts, strict=True)
        labels, blank = self.labels, Prediction(None, None)
        return [
            Prediction(labels[number], _rounded(chance, digits)) if "".join(text).strip() else blank
            for number, chance, text in best
        ]


def _rounded(probability: float, digits: int) -> float:
    """With more decimals near 0 and 1, where a fixed number would make them all alike."""
    distance = min(probability, 1 - probability)
    if not distance > 0:
        return probability
    return round(probability, max(DECIMALS, digits - 1 - math.floor(math.log10(distance))))
