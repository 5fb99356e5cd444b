"""Big inputs: what is past a limit is refused under a cap of 4 GB, and the rest is not held in memory."""

import io
import json
import resource
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from padless import Classifier, Translator
from padless.data.files import spool
from padless.data.files.arrays import ArrayStore, map_file
from padless.data.tokens import word_cache
from padless.training import data as preparing
from padless.training.data import in_pieces


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train translate long long --out m", "long, line 1: over 1,000,000 characters"),
        ("train translate a.en a.de --out m --d-model 160000", "GB to train, and there are 4 GB"),
        ("train translate a.en a.de --out m --d-model 2048", "GB to train, and there are 4 GB"),
        ("translate huge a.en", "weights or more, and model.safetensors has"),
        ("translate cut a.en", "cut/model.safetensors is damaged"),
    ],
)
def test_under_a_cap_each_gets_one_line(home, python, trained, command, message):
    with Path("long").open("wb") as file:
        file.writelines([b"word " * 200_000] * 100 * ("long" in command))
    config = json.loads(Path(shutil.copytree(trained, "huge"), "config.json").read_text())
    config["settings"] |= {"d_model": 2**18, "d_ff": 2**20}
    Path("huge/config.json").write_text(json.dumps(config))
    weights = Path(shutil.copytree(trained, "cut"), "model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1000])

    process = python("-m", "padless", *command.split(), preexec_fn=cap)
    (line,) = process.stderr.read().splitlines()
    assert message in line
    assert process.wait() == 1
    Path("long").unlink()


@given(st.lists(st.tuples(st.text(max_size=3), st.lists(st.text(max_size=3))), max_size=30), st.data())
def test_a_spool_gives_back_the_chosen_examples_with_their_lines(examples, data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "BLOCK_EXAMPLES", 4)
        everything = spool.Spool.of("list", enumerate(examples, 1), io.BytesIO())
    chosen = np.array([data.draw(st.booleans()) for _ in examples], bool)
    some = everything.take(chosen)
    assert list(some) == [examples[n] for n in np.flatnonzero(chosen)]
    assert list(some.sample(3)) == [examples[line - 1] for line in some.sample(3).lines]


def test_stored_arrays_come_back_and_have_no_names(tmp_path):
    rows, loose = np.arange(3000, dtype=np.int32).reshape(-1, 3)[:, ::2], {"odd": np.ones(3, bool)}
    loose |= {"scalar": np.array(2.5), "empty": np.zeros((0, 2)), "turned": rows.T}
    with ArrayStore(tmp_path) as store:
        mapped = store.concatenate({"rows": part, "none": np.zeros(0)} for part in np.split(rows, [0, 9]))
        places = store.put(mapped | loose)
        contents = [map_file(file) for file in store.files]
        assert sum(map(len, contents)) < 2.1 * rows.nbytes  # what was mapped is not written again
        assert not list(tmp_path.iterdir())
    for name, expected in ({"rows": rows, "none": np.zeros(0)} | loose).items():
        assert_array_equal(places[name].view(contents), expected, strict=True)


@given(st.lists(st.integers(1, 50), max_size=99), st.integers(1, 500))
def test_pieces_hold_each_example_once_and_stay_near_their_limit(costs, most):
    costs = np.array(costs, int)
    pieces = in_pieces(np.arange(len(costs)), costs, most)
    assert [n for piece in pieces for n in piece] == list(range(len(costs)))
    assert all(costs[piece].sum() <= most + 50 for piece in pieces)


@pytest.mark.slow
@pytest.mark.parametrize("task", [Translator, Classifier])
def test_more_texts_take_hardly_more_memory(task, home, monkeypatch):
    monkeypatch.setattr(preparing, "VOCABULARY_EXAMPLES", 1000)
    monkeypatch.setattr(word_cache, "MOST_CHARACTERS", 1000)
    peaks, columns = [], {"source": "text", "target": "label"} if task is Translator else {}
    for rows in 100, 20_000, 60_000:
        Path("t.csv").write_text(
            "text,label\n" + "".join(f"{n} {'abcdefgh' * 60},{n % 2}\n" for n in range(rows))
        )
        tracemalloc.start()
        task.train("t.csv", **columns, steps=1, d_model=8, progress=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 40_000 * 150
