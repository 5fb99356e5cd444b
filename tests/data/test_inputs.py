"""The door for texts: every form gives the same texts, and an iterator's are handed over as they arrive."""

import io
import itertools
import queue
import sqlite3
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest

from padless import PadlessError
from padless.data.files import arrival
from padless.data.texts.inputs import TEXTS_AT_ONCE, Inputs

TEXTS = ["A dog runs far.", "", "Größe zählt hier nicht.", "A cat, asleep in the sun."]
GAPPED = [text or None for text in TEXTS]
PAIRS = list(zip(TEXTS, reversed(TEXTS), strict=True))
COLUMNS = {"id": [7, 8, 9, 10], "text": GAPPED}
RECORDS = [{"id": number, "text": text} for number, text in enumerate(GAPPED)]

FORMS = {
    "list": lambda: TEXTS,
    "tuple": lambda: tuple(TEXTS),
    "generator": lambda: (text for text in TEXTS),
    "a dict's values": lambda: dict(enumerate(TEXTS)).values(),
    "rows of one cell": lambda: [(text,) for text in TEXTS],
    "array": lambda: np.array(TEXTS),
    "array of objects": lambda: np.array([text or np.nan for text in TEXTS], object),
    "array of one column": lambda: np.array(GAPPED)[:, None],
    "pandas Series": lambda: pd.Series(GAPPED, index=["read", "columns", 1, 0]),
    "pandas strings": lambda: pd.Series(GAPPED, dtype="string"),
    "pandas Categorical": lambda: pd.Categorical(GAPPED),
    "polars Series": lambda: pl.Series(GAPPED),
    "pandas frame": lambda: pd.DataFrame(COLUMNS, index=[3, 3, 1, 0]),
    "polars frame": lambda: pl.DataFrame(COLUMNS),
    "lazy frame": lambda: pl.LazyFrame(COLUMNS),
    "structured array": lambda: pd.DataFrame(COLUMNS).to_records(index=False),
    "dict of columns": lambda: COLUMNS,
    "records": lambda: RECORDS,
    "iterator of records": lambda: iter(RECORDS),
    "open text file": lambda: io.StringIO("\n".join(TEXTS)),
    "open binary file": lambda: io.BytesIO("\n".join(TEXTS).encode("utf-16")),
}


def in_blocks(source, **how):
    return (texts for _, texts in Inputs.to_run(source, **how).blocks())


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_texts(form):
    assert list(Inputs.to_run(FORMS[form]())) == TEXTS
    assert list(itertools.chain(*in_blocks(FORMS[form]()))) == TEXTS


def test_a_string_is_a_text_to_run_and_otherwise_a_files_name(tmp_path):
    pd.DataFrame(COLUMNS).to_csv(path := tmp_path / "t.csv", index=False)
    assert list(Inputs.to_run(str(path))) == [str(path)]
    with path.open(encoding="utf-8") as file:
        assert list(Inputs(str(path))) == list(Inputs.to_run(path)) == list(Inputs.to_run(file)) == TEXTS


def test_pairs_in_every_form():
    frame = pd.DataFrame(PAIRS, columns=["left", "right"])
    for source in PAIRS, np.array(PAIRS), pd.Series(PAIRS), zip(*zip(*PAIRS, strict=True), strict=True):
        assert list(Inputs.to_run(source)) == PAIRS
    assert list(Inputs.to_run(frame, ["left", "right"])) == list(Inputs.to_run(frame, pairs=True)) == PAIRS
    with pytest.raises(PadlessError, match=r"embed takes single texts, and texts\[0\]"):
        list(Inputs.to_run(PAIRS).strings("embed"))


@pytest.mark.parametrize("empty", [[], np.array([]), pd.DataFrame({"text": []}), {"text": []}, iter([])])
def test_no_rows_give_no_texts(empty):
    assert list(Inputs.to_run(empty)) == []


def test_a_number_among_texts_is_a_text_and_a_column_of_gaps_is_blank():
    assert list(Inputs.to_run(pd.Series(["a", 42]))) == ["a", "42"]
    assert list(Inputs.to_run(pd.Series([np.nan, np.nan]))) == ["", ""]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"A dog runs.", "is bytes. Decode it"),
        ([b"A dog runs."], "Decode it"),
        (np.array([b"A dog runs."]), "Decode it"),
        ({"a", "b"}, "set, which has no order"),
        (3, "should be a string, a list"),
        (None, "not None"),
        (np.array("a"), "should be a string, a list"),
        ([1, 2], r"texts\[0\] is 1, not a string"),
        (["a", None], 'Put "" for a missing text'),
        (np.arange(6).reshape(3, 2), "no strings"),
        (pd.Series([1.5, None]), "no strings"),
        (np.full((2, 3), "a"), "has 3 items"),
        ({"text": "A dog runs."}, "single record in a list"),
        (pd.DataFrame({"a": TEXTS, "b": TEXTS}), "which column .* a, b"),
    ],
)
def test_what_cannot_be_placed_is_refused(source, message):
    with pytest.raises(PadlessError, match=message):
        list(Inputs.to_run(source))


def test_named_columns_come_first_and_then_the_models():
    frame = {"text": ["one two three"], "Body_Text": ["four five six"]}
    assert list(Inputs.to_run(frame, usual=["body text"])) == ["four five six"]
    assert list(Inputs.to_run(frame, "text", usual=["body text"])) == ["one two three"]
    assert list(Inputs.to_run(frame, usual=["missing"])) == ["one two three"]
    with pytest.raises(PadlessError, match="no column to name"):
        list(Inputs.to_run(TEXTS, "text"))


def test_a_place_in_a_table_with_no_header_is_not_trusted_blindly():
    assert list(Inputs.to_run({"1": ["a7"], "2": ["one two three"]}, usual=["1"])) == ["one two three"]


def test_a_fast_iterator_gives_full_blocks(monkeypatch):
    monkeypatch.setattr(arrival, "PAUSE", 60)
    blocks = list(in_blocks(map(str, range(2 * TEXTS_AT_ONCE + 5))))
    assert list(map(len, blocks)) == [TEXTS_AT_ONCE, TEXTS_AT_ONCE, 5]
    assert list(itertools.chain(*blocks)) == list(map(str, range(2 * TEXTS_AT_ONCE + 5)))


@pytest.mark.parametrize("wrap", [str, lambda text: {"text": text}])
def test_an_iterator_may_wait_for_the_answer_before(wrap):
    answered = queue.SimpleQueue()

    def conversation():
        yield wrap("a")
        for _ in range(3):
            yield wrap(answered.get(timeout=20) + "a")

    found = []
    for (text,) in in_blocks(conversation()):
        found.append(text)
        answered.put(text)
    assert found == ["a", "aa", "aaa", "aaaa"]


def test_an_iterators_error_follows_its_last_text():
    def failing():
        yield from "ab"
        raise KeyError("the source broke")

    found = []
    with pytest.raises(KeyError, match="the source broke"):
        found.extend(itertools.chain.from_iterable(in_blocks(failing())))
    assert found == ["a", "b"]


def test_sqlite_is_read_in_its_own_thread():
    database = sqlite3.connect(":memory:")
    database.execute("create table t (text)").executemany("insert into t values (?)", zip(TEXTS))

    def pages():
        for number in range(len(TEXTS)):
            yield database.execute("select * from t limit 1 offset ?", [number]).fetchone()[0]

    cursors = [database.execute("select * from t") for _ in range(2)]
    for source in cursors[0], (row[0] for row in cursors[1]), pages():
        assert list(itertools.chain(*in_blocks(source))) == TEXTS


def test_a_reader_ends_when_its_blocks_are_dropped():
    before, blocks = set(threading.enumerate()), in_blocks(itertools.repeat("a"))
    next(blocks)
    (reader,) = set(threading.enumerate()) - before
    del blocks
    reader.join(20)
    assert not reader.is_alive()


@pytest.mark.parametrize("index", [None, list("wxyz")])
def test_one_row_of_a_frame_is_not_a_column_of_texts(index):
    frame = pd.DataFrame(COLUMNS, index)
    with pytest.raises(PadlessError, match="one row of a data frame, with the columns id, text"):
        Inputs.to_run(frame.iloc[0])
    assert list(Inputs.to_run(frame.iloc[[0]])) == TEXTS[:1]
    assert list(Inputs.to_run(frame["text"])) == TEXTS
    assert list(Inputs.to_run(pd.Series(TEXTS, index))) == TEXTS


@pytest.mark.parametrize(
    "several",
    [
        lambda frame: [frame, frame],
        lambda frame: pd.read_csv(io.StringIO(frame.to_csv()), chunksize=2),
    ],
)
def test_several_frames_are_refused(several):
    with pytest.raises(PadlessError, match="one table at a time"):
        list(Inputs.to_run(several(pd.DataFrame(COLUMNS))))


def test_a_row_of_empty_cells_keeps_later_rows_in_their_places(write):
    path = write("t.csv", "id,text\n1,first one\n,\n\n3,third one\n,\n,\n")
    assert list(Inputs(path)) == ["first one", "", "third one"]
