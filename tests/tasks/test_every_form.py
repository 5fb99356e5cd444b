"""Each verb gives one answer for each row, whatever form its texts come in."""

import io
import json
import os
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import padless
import padless.torch as pt
from padless import PadlessError

TEXTS = ["A dog runs.", "", "A cat sleeps here.", "The man sings today."]
GERMAN = ["Ein Hund rennt.", "", "Eine Katze schläft hier.", "Der Mann singt heute."]
COLUMNS = {"id": [4, 3, 2, 1], "text": [text or None for text in TEXTS]}
ENCODERS = {
    "classifier": {"labels": ["no", "yes"]},
    "ranker": {"labels": ["score"], "token_types": 2},
    "tagger": {"labels": ["O", "B-animal"], "pooling": "none"},
    "embedder": {"output_width": 6},
}


@pytest.fixture(scope="module")
def folders(trained, tmp_path_factory):
    home, tokenizer = tmp_path_factory.mktemp("forms"), padless.Tokenizer.load(trained)
    torch.manual_seed(0)
    for name, options in ENCODERS.items():
        network = pt.TextEncoder(tokenizer.vocab_size, d_model=16, num_heads=2, d_ff=8, **options)
        pt.save(network, home / name, tokenizer)
    return {"translator": trained} | {name: home / name for name in ENCODERS}


@pytest.fixture(scope="module")
def models(folders):
    return {name: padless.load(folder, precision="float32") for name, folder in folders.items()}


@pytest.mark.parametrize(
    ("model", "verb"),
    [
        *(("classifier", verb) for verb in ("classify", "probabilities", "logits")),
        *(("translator", verb) for verb in ("translate", "stream", "alternatives")),
        ("embedder", "embed"),
        ("tagger", "tag"),
    ],
)
def test_every_form_gives_the_answers_of_a_list(models, model, verb, tmp_path):
    def answers(texts, **options):
        found = getattr(models[model], verb)(texts, **options)
        return found.tolist() if isinstance(found, np.ndarray) else list(found)

    frame, expected = pd.DataFrame(COLUMNS), answers(TEXTS)
    assert len(expected) == len(TEXTS)
    frame.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "t.txt").write_text("\n".join(TEXTS))
    tables = [frame, pl.DataFrame(COLUMNS), COLUMNS, frame.to_dict("records"), tmp_path / "t.csv"]
    for form in iter(TEXTS), np.array(TEXTS), frame["text"], tmp_path / "t.txt", *tables:
        assert answers(form) == expected
    two = {"first": TEXTS[::-1], "second": TEXTS}
    assert answers(two, text="second") == expected
    with pytest.raises(PadlessError, match="which column"):
        answers(two)
    with pytest.raises(PadlessError, match="no order"):
        answers(set(TEXTS))


def test_attention_takes_one_text_in_any_form(models):
    for model in models["classifier"], models["translator"]:
        expected = model.attention(TEXTS[0]).queries
        assert model.attention(pd.DataFrame(COLUMNS)[:1]).queries == expected
        with pytest.raises(PadlessError, match="one text at a time"):
            model.attention(pd.DataFrame(COLUMNS))


def test_scores_are_the_same_in_any_form(models):
    texts, labels = list(filter(None, TEXTS)), ["yes", "no", "yes"]
    frame = pd.DataFrame({"label": labels, "text": texts, "de": list(filter(None, GERMAN))})
    classifier, translator = models["classifier"], models["translator"]
    expected = classifier.evaluate(texts, labels)
    assert classifier.evaluate(frame.to_dict("records")) == expected
    assert classifier.evaluate(frame, frame["label"]) == expected
    expected = translator.evaluate(texts, list(frame["de"]))
    assert translator.evaluate(frame, source="text", target="de") == expected
    assert translator.evaluate(zip(texts, frame["de"], strict=True)) == expected


@pytest.mark.parametrize(
    ("name", "table", "translated"),
    [
        ("t.csv", "id,text\n007,A dog runs.\n8,\n", "id,text\n007,Ein Hund rennt.\n8,\n"),
        ("t.tsv", "text\tn\nA dog runs.\t1,5\n", "text\tn\nEin Hund rennt.\t1,5\n"),
        ("t.jsonl", '{"n": [1], "text": "A dog runs."}\n', '{"n": [1], "text": "Ein Hund rennt."}\n'),
    ],
)
def test_a_table_has_its_text_translated_and_the_rest_kept(models, tmp_path, name, table, translated):
    (tmp_path / name).write_text(table)
    models["translator"].translate_file(tmp_path / name, out := io.StringIO())
    assert out.getvalue() == translated


def test_records_keep_their_other_columns(models):
    models["translator"].translate_file([{"id": 7, "text": TEXTS[0]}], out := io.StringIO())
    assert out.getvalue() == f"id,text\n7,{GERMAN[0]}\n"


def test_a_stream_answers_each_text_before_the_next_comes(models):
    answered = queue.SimpleQueue()

    def slowly():
        for text in TEXTS:
            yield text
            answered.get(timeout=30)

    found = []
    for translation in models["translator"].stream(slowly()):
        found.append(translation)
        answered.put(translation)
    assert found == GERMAN


@pytest.mark.parametrize("bias", [-14, 14])
def test_extreme_scores_keep_their_order(folders, phrasebook, tmp_path, bias):
    network = pt.load(folders["ranker"])
    network.head.bias.data[:] = bias
    pt.save(network, tmp_path, padless.Tokenizer.load(folders["ranker"]))
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"task": {"labels_exclude": False}}))
    ranker, table = padless.load(tmp_path), {"query": ["Who runs?"] * 20, "passage": list(phrasebook)[::9]}
    ranker.classify_file(table, out := io.StringIO())
    scores = [float(line.rpartition(",")[2]) for line in out.getvalue().splitlines()[1:]]
    assert len(set(scores)) == 20
    assert np.array_equal(np.argsort(scores), np.argsort(ranker.logits(table)[:, 0]))


def test_vectors_are_as_wide_as_the_columns_that_the_model_keeps(models, tmp_path):
    embedder = models["embedder"]
    assert (embedder.width, embedder.embed(TEXTS).shape, embedder.embed([]).shape) == (6, (4, 6), (0, 6))
    assert embedder.embed_file(COLUMNS, tmp_path / "v.npy") == 4
    assert np.array_equal(np.load(tmp_path / "v.npy"), embedder.embed(TEXTS))


def test_running_imports_no_training_code():
    code = (
        "import sys; from padless import Classifier, Embedder, Tagger, Translator;"
        "print([name for name in sys.modules if name.startswith('padless.training')])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize(
    ("header", "row", "start"),
    [("id,text\n", "{},A dog runs.\n", "{},"), ("", '{{"id": {}, "text": "A dog runs."}}\n', '{{"id": {},')],
)
@pytest.mark.parametrize(
    ("model", "verb"), [("classifier", "classify_file"), ("translator", "translate_file")]
)
def test_a_table_on_a_pipe_is_answered_row_by_row(models, model, verb, header, row, start):
    flushed, out = queue.SimpleQueue(), io.StringIO()
    out.flush = lambda: flushed.put(out.getvalue())
    reading, writing = os.pipe()
    with (
        ThreadPoolExecutor(1) as pool,
        os.fdopen(reading, "rb") as source,
        os.fdopen(writing, "w", 1) as typed,
    ):
        done = pool.submit(getattr(models[model], verb), source, out, text="text")
        typed.write(header)
        for number in range(3):
            typed.write(row.format(number))
            assert flushed.get(timeout=30).splitlines()[-1].startswith(start.format(number))
        typed.close()
        done.result()
