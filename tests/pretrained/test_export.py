"""Exports, run as their page says with ONNX Runtime alone. It lies here for the tiny imported checkpoints."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import padless
import padless.torch as pt
from padless import PadlessError
from padless.export import folder as destination

onnxruntime = pytest.importorskip("onnxruntime")
slow = pytest.mark.slow
PAGE = {}
for code in re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/export.md").read_text(), re.S
):
    exec(code, PAGE)


def exported(model, folder):
    loaded = padless.load(model, precision="float32")
    loaded.export_onnx(folder)
    return loaded


def outputs(folder, texts):
    tokenizer = PAGE["Tokenizer"].from_file(str(folder / "tokenizer.json"))
    session, encoded = onnxruntime.InferenceSession(folder / "model.onnx"), tokenizer.encode_batch(texts)
    known = {"ids": [one.ids for one in encoded], "types": [one.type_ids for one in encoded]}
    return session.run(None, {one.name: known[one.name] for one in session.get_inputs()})[0]


@pytest.mark.slow
def test_the_command_is_quiet_and_the_pages_greedy_search_gives_padlesss_text(trained, phrasebook, tmp_path):
    command = [sys.executable, "-m", "padless", "export", trained, "--onnx", tmp_path / "new" / "onnx"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert re.fullmatch(r"Wrote .* at most \d.\de-0[5-9]\.\n", done.stdout + done.stderr)
    lines = [*list(phrasebook)[::13], " Ma\u0308dchen </s> 3 "]
    expected = padless.load(trained, precision="float32").translate(lines, beam=1)
    assert PAGE["translate"](command[-1], lines) == expected
    assert [path.name for path in tmp_path.iterdir()] == ["new"]
    for path in command[-1].iterdir():
        assert not re.search(rb"site-packages|padless/|stack_trace|pkg\.torch", path.read_bytes())


@slow
@pytest.mark.filterwarnings("ignore:.*cut off")
@pytest.mark.parametrize("family", ["marian", "bart", "sinusoidal", "learned"])
def test_other_translators(build, trained, phrasebook, tmp_path, family):
    if family in ("marian", "bart"):
        folder, model, _ = build(family, "ForSeq2SeqLM")
        model.generation_config.update(max_length=12, forced_bos_token_id=0 if family == "bart" else None)
        model.generation_config.save_pretrained(folder)
    else:
        torch.manual_seed(0)
        tokenizer, folder = padless.Tokenizer.load(trained), tmp_path / "model"
        size = {"d_model": 16, "num_heads": 2, "d_ff": 16, "encoder_layers": 1, "decoder_layers": 1}
        pt.save(pt.Transformer(tokenizer.vocab_size, positions=family, **size), folder, tokenizer)
    translator, lines = exported(folder, tmp_path / "onnx"), list(phrasebook)[::37]
    found = PAGE["translate"](tmp_path / "onnx", lines)
    assert [line.strip() for line in found] == translator.translate(lines, beam=1)


@pytest.mark.filterwarnings("ignore:.*cut to")
@pytest.mark.parametrize("family", ["bert", pytest.param("roberta", marks=slow)])
def test_a_classifier_of_pairs(build, texts, tmp_path, family):
    folder = build(family, "ForSequenceClassification", num_labels=3, max_position_embeddings=40)[0]
    classifier, pairs = exported(folder, tmp_path), [(text, text * n) for n, text in enumerate(texts, 1)]
    assert_allclose(outputs(tmp_path, pairs), classifier.logits(pairs), atol=1e-4)
    assert PAGE["classify"](tmp_path, texts) == [one.label for one in classifier.classify(texts)]


@slow
def test_a_tagger(build, texts, tmp_path):
    folder, model, tokenizer = build("distilbert", "ForTokenClassification", num_labels=3)
    exported(folder, tmp_path)
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    real = inputs["attention_mask"].bool().numpy()
    assert_allclose(outputs(tmp_path, texts)[real], model(**inputs).logits.detach().numpy()[real], atol=1e-4)


@slow
@pytest.mark.parametrize("pooling", ["mean", "max"])
def test_an_embedder(trained, texts, tmp_path, pooling):
    torch.manual_seed(0)
    tokenizer, size = padless.Tokenizer.load(trained), {"d_model": 16, "num_heads": 2, "encoder_layers": 1}
    model = pt.TextEncoder(
        tokenizer.vocab_size, positions="rotary", pooling=pooling, unit_length=True, **size
    )
    pt.save(model, tmp_path / "model", tokenizer)
    embedder = exported(tmp_path / "model", tmp_path / "onnx")
    assert_allclose(outputs(tmp_path / "onnx", texts), embedder.embed(texts), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["value", pytest.param("close", marks=slow)])
def test_a_forecaster_takes_and_gives_the_series_own_units(tmp_path, name):
    steps = np.arange(900)
    values = 5e4 + 300 * np.sin(2 * np.pi * steps / 24) + np.random.default_rng(0).normal(0, 40, 900).cumsum()
    table = {"time": np.datetime64("2024-01-01T00") + steps, name: values}
    forecaster = padless.Forecaster.train(table, 5, steps=10, progress=False, threads=1)
    forecaster.export_onnx(tmp_path)
    found = PAGE["forecast_hours"](tmp_path, values, table["time"][-1])
    expected = forecaster.forecast(table).quantiles[:, 0]
    assert_allclose(list(found.values()), expected, rtol=0, atol=1e-4 * values.std())


@slow
def test_a_graph_that_fails_its_check_leaves_nothing(build, tmp_path, monkeypatch):
    monkeypatch.setattr("padless.export.write.TOLERANCE", -1)
    with pytest.raises(PadlessError, match="nothing was written"):
        exported(build("distilbert")[0], tmp_path / "onnx")
    assert not list(tmp_path.iterdir())


def put(folder, overwrite, **files):
    destination.check_exportable(folder, overwrite)
    with destination.staged(folder, overwrite) as stage:
        for name, text in files.items():
            (stage / f"{name}.onnx").write_text(text)
        destination.write_manifest(stage, {})


def test_only_an_earlier_exports_own_files_are_replaced(tmp_path):
    put(tmp_path, False, encoder="old", decoder="old")
    (tmp_path / "notes.txt").touch()
    with pytest.raises(PadlessError, match="--overwrite"):
        put(tmp_path, False, model="new")
    put(tmp_path, True, model="new")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["export.json", "model.onnx", "notes.txt"]
    assert list(json.loads((tmp_path / "export.json").read_text())["sha256"]) == ["model.onnx"]
    (tmp_path / "model.onnx").write_text("quantised by its owner")
    with pytest.raises(PadlessError, match=r"holds model\.onnx, which no export wrote"):
        put(tmp_path, True, model="newer")


def test_a_models_own_folder_is_refused(trained):
    with pytest.raises(PadlessError, match=r"holds tokenizer\.json"):
        padless.load(trained).export_onnx(trained, overwrite=True)


def test_a_missing_extra_is_named(trained, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(PadlessError, match=r"needs onnxscript.*pip install '\.\[onnx\]'"):
        padless.load(trained).export_onnx(tmp_path)


@pytest.mark.slow
def test_a_fault_that_the_graph_shares_with_its_network_fails_the_check(build, tmp_path, monkeypatch):
    model = padless.load(build("distilbert")[0], precision="float32")
    monkeypatch.setattr(pt.TextEncoder, "forward", lambda self, ids: self.embedding(ids).mean(1))
    with pytest.raises(PadlessError, match="from texts differ"):
        model.export_onnx(tmp_path / "onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@slow
def test_a_model_in_int8_that_keeps_the_end_of_a_text(build, texts, tmp_path):
    folder = build("bert")[0]
    (folder / "tokenizer_config.json").write_text('{"truncation_side": "left", "model_max_length": 8}')
    padless.load(folder, precision="int8").export_onnx(tmp_path)
    with pytest.warns(padless.PadlessWarning, match="cut"):
        expected = padless.load(folder, precision="float32").embed(texts)
    assert_allclose(outputs(tmp_path, texts), expected, atol=1e-4)


@pytest.mark.slow
@slow
def test_the_manifest_has_every_generation_setting(build, tmp_path):
    folder, model, tokenizer = build("bart", "ForSeq2SeqLM")
    usual = model.generate(**tokenizer(["a"], return_tensors="pt"), max_length=8)[0].tolist()
    wishes = {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "eos_token_id": [2, *range(100, 320, 9)]}
    wishes |= {"begin_suppress_tokens": usual[1:2], "bad_words_ids": [usual[2:4], [50]], "min_length": 6}
    model.generation_config.update(max_length=20, **wishes)
    model.generation_config.save_pretrained(folder)
    manifest = padless.load(folder).export_onnx(tmp_path)  # whose check writes by the manifest alone
    assert (manifest["repetition_penalty"], manifest["banned"]) == (1.5, [1, 50])
