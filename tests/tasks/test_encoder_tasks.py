import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from sklearn.metrics import accuracy_score, f1_score

import padless
import padless.torch as pt
from padless import Classifier, PadlessError, Translator
from padless.tasks.classify.scores import best_temperature

QUICKLY = {"steps": 120, "d_model": 32, "progress": False, "threads": 1, "learning_rate": 0.02}


def run(*arguments, typed=""):
    command = [sys.executable, "-m", "padless", *map(str, arguments)]
    return subprocess.run(command, input=typed, capture_output=True, encoding="utf-8")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("encoders")


@pytest.fixture(scope="module")
def classifier(phrasebook, home):
    table = {"sentence": list(phrasebook), "who": [text.split()[1] for text in phrasebook]}
    return Classifier.train(table, out=home / "classifier", **QUICKLY)


@pytest.fixture(scope="module")
def embedder(classifier, home):
    torch.manual_seed(0)
    pt.save(pt.TextEncoder(600, d_model=16, num_heads=2, d_ff=8), home / "embedder", classifier.tokenizer)
    return padless.load(home / "embedder", precision="float32", threads=3)


def test_a_classifier_learns_and_comes_back(classifier, home):
    found = padless.load(home / "classifier").classify(["A cat runs.", " ", "the horse waits here."])
    assert [one.label for one in found] == ["cat", None, "horse"]
    assert found[0] == classifier.classify("A cat runs.")
    assert 0.5 < found[0].probability < 1
    assert classifier.classify([]) == []


def test_scores_are_scikit_learns(classifier, phrasebook):
    texts = list(phrasebook)
    labels = [text.split()[1].replace("dog", "cat") if n % 3 else "dog" for n, text in enumerate(texts)]
    scores, found = classifier.evaluate(texts, labels), [one.label for one in classifier.classify(texts)]
    assert scores["accuracy"] == round(accuracy_score(labels, found), 4)
    assert scores["macro_f1"] == round(f1_score(labels, found, average="macro"), 4)
    assert scores["most_confused"][0] == {"label": "cat", "taken_for": "dog", "times": 16}


def test_calibration_finds_the_temperature_that_made_the_labels():
    chance = np.random.default_rng(0)
    logits = 3 * chance.standard_normal((5000, 4))
    right = (logits / 2 + chance.gumbel(size=logits.shape)).argmax(1)
    assert best_temperature(logits, right) == pytest.approx(2, rel=0.1)


def test_pairs_keep_their_order(phrasebook):
    pairs = [pair for pair in phrasebook.items() for pair in (pair, pair[::-1])]
    labels = ["to German", "to English"] * len(phrasebook)
    classifier = Classifier.train(pairs, labels, **QUICKLY)
    assert classifier.evaluate(pairs, labels)["accuracy"] > 0.95
    with pytest.raises(PadlessError, match="trained on pairs"):
        classifier.classify(["A dog runs."])


def test_a_table_keeps_its_cells_as_typed_and_none_becomes_a_formula(classifier, tmp_path):
    (tmp_path / "t.csv").write_text("id;sentence;note\n00123;A dog runs.;NA\n-1.5;A cat eats.;=1+1\n3;;\n")
    classifier.classify_file(tmp_path / "t.csv", out := io.StringIO())
    assert [line.rpartition(";")[0] for line in out.getvalue().splitlines()] == [
        "id;sentence;note;predicted",
        "00123;A dog runs.;NA;dog",
        "-1.5;A cat eats.;'=1+1;cat",
        "3;;;",
    ]
    (tmp_path / "t.jsonl").write_text('{"text": "A dog runs.", "n": [1, null], "f": "=1"}\n')
    classifier.classify_file(tmp_path / "t.jsonl", out := io.StringIO())
    assert out.getvalue().startswith('{"text": "A dog runs.", "n": [1, null], "f": "=1", "predicted": "dog"')


def test_mistakes_are_named(classifier):
    with pytest.raises(PadlessError, match="single label 'x'"):
        Classifier.train(["a", "b"], ["x", "X"], **QUICKLY)
    with pytest.raises(PadlessError, match="line 2: the label 'fish' is not one of the model's: bird"):
        classifier.evaluate(["a", "b"], ["Dog", "fish"])


def test_vectors_do_not_depend_on_batching_and_are_written_in_order(embedder, phrasebook, tmp_path):
    texts = [*phrasebook, "", "x"] * 30
    (tmp_path / "in.txt").write_text("\n".join(texts))
    assert embedder.embed_file(tmp_path / "in.txt", tmp_path / "out.npy") == len(texts)
    assert np.array_equal(np.load(tmp_path / "out.npy")[-40:], [embedder.embed(text) for text in texts[-40:]])
    with pytest.raises(PadlessError, match=r"not an \.npy"):
        embedder.embed_file(tmp_path / "in.txt", tmp_path / "in.txt")


def test_spearman_is_scipys(embedder, phrasebook):
    scores = [len(text) % 5 for text in phrasebook]
    first, second = embedder.embed(phrasebook.keys()), embedder.embed(phrasebook.values())
    cosines = torch.cosine_similarity(torch.from_numpy(first), torch.from_numpy(second))
    found = embedder.evaluate(phrasebook.items(), scores)["spearman"]
    assert found == pytest.approx(spearmanr(cosines, scores).statistic, abs=2e-4)


def test_a_translator_trains_from_two_columns(phrasebook):
    table = {"de": list(phrasebook.values()), "en": list(phrasebook)}
    options = QUICKLY | {"steps": 3}
    weights = Translator.train(table, source="en", target="de", **options).saved.weights
    for name, weight in Translator.train(table["en"], table["de"], **options).saved.weights.items():
        assert np.array_equal(weight, weights[name])


def test_the_commands(classifier, home):
    lines = run("classify", home / "classifier", typed="A dog runs.\n\nA cat eats.\n").stdout.splitlines()
    assert [line.split("\t")[0] for line in lines] == ["dog", "", "cat"]
