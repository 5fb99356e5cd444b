"""Labels give their values however they are held, and several on one text are refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

from padless import PadlessError
from padless.data.texts.labelled import read_labelled
from padless.data.texts.labels import distinct_labels
from padless.data.texts.pairs import sides_of

TEXTS, NUMBERS = ["A dog runs far.", "A cat sleeps on.", "A bird sings out."], [0, 2, 1]


@pytest.mark.parametrize(
    "hold",
    [
        list,
        iter,
        np.array,
        torch.tensor,
        pd.Series,
        pd.Categorical,
        pl.Series,
        lambda numbers: list(torch.tensor(numbers)),
        lambda numbers: torch.tensor(numbers)[:, None],
        lambda numbers: [[number] for number in numbers],
        lambda numbers: pd.DataFrame({"kind": numbers}),
    ],
)
def test_labels_give_their_values(hold):
    assert read_labelled(TEXTS, hold(NUMBERS)).labels == ["0", "2", "1"]


def test_tensors_in_a_table_give_their_values():
    labels = torch.tensor(NUMBERS)
    records = [{"text": text, "label": label} for text, label in zip(TEXTS, labels, strict=True)]
    for table in records, {"text": TEXTS, "label": labels}, {"text": TEXTS, "label": list(labels)}:
        assert read_labelled(table).labels == ["0", "2", "1"]


def test_labels_may_have_a_file_of_their_own(tmp_path):
    (tmp_path / "labels.txt").write_text("a\nb\na\n")
    assert read_labelled(TEXTS, tmp_path / "labels.txt").labels == ["a", "b", "a"]
    (tmp_path / "both.csv").write_text("text,label\nx,a\ny,b\nz,a\n")
    with pytest.raises(PadlessError, match="should be one column"):
        read_labelled(TEXTS, tmp_path / "both.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TEXTS, [["a"], ["a", "b"], ["b"]]), r"labels\[1\] holds 2 values.* one label"),
        ((TEXTS, [{"a", "b"}, {"a"}, {"b"}]), "one label"),
        ((TEXTS, np.eye(3)), r"argmax\(1\)"),
        ((TEXTS, torch.eye(3)), r"argmax\(1\)"),
        ((TEXTS, pd.get_dummies(NUMBERS)), "one column"),
        (({"text": TEXTS, "label": [["a"], ["a", "b"], ["b"]]},), "one label"),
        (({"text": TEXTS, "label": ["a", "['a', 'b']", "b"]},), "one label"),
        ((TEXTS, NUMBERS[:2]), "3 texts but 2 labels"),
        ((TEXTS,), "have no labels"),
    ],
)
def test_anything_but_one_label_each_is_refused(arguments, message):
    with pytest.raises(PadlessError, match=message):
        read_labelled(*arguments)


@pytest.mark.parametrize("labels", [["1", "1,000"], ["1", "1.000"], ["1.1", "1.10"], ["007", "7"]])
def test_numbers_that_may_differ_are_two_labels(labels):
    assert distinct_labels(labels) == sorted(labels)


@pytest.mark.parametrize("labels", [["1", "1.0"], ["2", "2,00"], ["Spam", "spam"], ["100000", "1E+05"]])
def test_spellings_of_one_label_are_one(labels):
    assert len(distinct_labels(labels)) == 1


def test_two_validation_pairs_are_not_taken_for_two_sides():
    pairs = [("A dog.", "Ein Hund."), ("A cat.", "Eine Katze.")]
    with pytest.raises(PadlessError, match="two pairs, or two texts and their two answers"):
        sides_of(pairs)
    assert sides_of(tuple(pairs)) == tuple(pairs)
