"""How a classifier's answers compare with the right labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from padless.data.texts.labels import label_key
from padless.errors import PadlessError

CONFUSIONS_SHOWN = 5
LABELS_SHOWN = 10


def label_numbers(
    labels: Sequence[str], names: Sequence[str], file: str, lines: Sequence[int] | np.ndarray
) -> np.ndarray:
    numbers = {label_key(name): number for number, name in enumerate(names)}
    if not any(key.isdecimal() for key in numbers):  # a label may also be given by its number
        numbers |= {str(number): number for number in numbers.values()}
    exact = {name: number for number, name in enumerate(names)}  # an imported model may have "A" and "a"
    found = {label: exact.get(label, numbers.get(label_key(label))) for label in dict.fromkeys(labels)}
    for label, number in found.items():
        if number is None:
            known = ", ".join(names if len(names) <= LABELS_SHOWN else [*names[:LABELS_SHOWN], "..."])
            raise PadlessError(
                f"{file}, line {lines[labels.index(label)]}: the label {label!r:.60} is not one of the "
                f"model's: {known}"
            )
    return np.array([found[label] for label in labels])


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def best_temperature(logits: np.ndarray, right: np.ndarray) -> float:
    """By likelihood. As in Platt's method, a few right answers are not taken to prove certainty."""
    doubt = 1 / (len(right) + 2)

    def surprise(temperature: float) -> float:
        logs = log_softmax(logits / temperature)
        return -(1 - doubt) * logs[np.arange(len(right)), right].mean() - doubt * logs.mean()

    return round(float(min(np.geomspace(0.2, 5, 65), key=surprise)), 3)


def score(found: np.ndarray, right: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """`found` and `right` are places in `names`."""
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
