"""Running a model on a CPU needs neither PyTorch nor the training code."""

import json
import multiprocessing
import pickle
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import numpy as np
import pytest

import padless
import padless.torch as pt
from padless.errors import collect_notices, notify

HOME = Path(__file__).parents[1]
SIZE = {"d_model": 16, "num_heads": 2, "d_ff": 16, "encoder_layers": 1}
COMMANDS = """
import json, sys
sys.modules["torch"] = sys.modules["padless.training"] = None
from padless.cli import main
for arguments in json.loads(sys.argv[1]):
    sys.argv[1:] = arguments
    try:
        main()
    except SystemExit as ended:
        if ended.code:
            raise
"""


def without_torch(folder, *commands):
    arguments = json.dumps([command.split() for command in commands])
    return subprocess.run(
        [sys.executable, "-c", COMMANDS, arguments], cwd=folder, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory, phrasebook):
    folder, tokenizer = tmp_path_factory.mktemp("models"), padless.Tokenizer.train(list(phrasebook))
    models = {
        "translator": pt.Transformer(tokenizer.vocab_size, **SIZE, decoder_layers=1),
        "classifier": pt.TextEncoder(tokenizer.vocab_size, **SIZE, labels=["cat", "dog"]),
        "tagger": pt.TextEncoder(tokenizer.vocab_size, **SIZE, labels=["O", "B-PET"], pooling="none"),
        "embedder": pt.TextEncoder(tokenizer.vocab_size, **SIZE),
    }
    for name, model in models.items():
        pt.save(model, folder / name, tokenizer)
    (folder / "lines.txt").write_text("A dog runs.\nA cat sleeps.\n")
    (folder / "labelled.csv").write_text("text,label\nA dog runs.,dog\nA cat sleeps.,cat\n")
    days = np.datetime64("2020-01-01") + np.arange(400)
    (folder / "sales.csv").write_text(
        "day,sales\n" + "".join(f"{day},{9 + n % 7}\n" for n, day in enumerate(days))
    )
    padless.Forecaster.train(
        folder / "sales.csv", 3, steps=2, out=folder / "forecaster", progress=False, threads=1
    )
    return folder


def test_every_verb_runs_from_a_folder(folder):
    done = without_torch(
        folder,
        "translate translator lines.txt",
        "classify classifier lines.txt",
        "tag tagger lines.txt",
        "embed embedder lines.txt --out vectors.npy",
        "forecast sales.csv --horizon 3 --model forecaster",
        "evaluate classifier labelled.csv",
        "evaluate translator lines.txt lines.txt",
        "evaluate forecaster sales.csv",
        "attention translator dog --target cat --out attention.png",
        "info translator",
        "info",
    )
    assert done.returncode == 0, done.stderr
    expected = padless.load(folder / "embedder").embed(["A dog runs.", "A cat sleeps."])
    assert np.array_equal(np.load(folder / "vectors.npy"), expected)


@pytest.mark.slow
def test_a_hugging_face_name_runs(folder):
    done = without_torch(
        folder,
        "embed sentence-transformers/all-MiniLM-L6-v2 lines.txt --out minilm.npy",
        "classify distilbert/distilbert-base-uncased-finetuned-sst-2-english lines.txt",
        "tag dslim/bert-base-NER lines.txt",
        "info dslim/bert-base-NER",
    )
    assert done.returncode == 0, done.stderr
    assert np.load(folder / "minilm.npy").shape == (2, 384)


def test_what_needs_torch_says_so(folder):
    done = without_torch(folder, "export embedder --onnx exported")
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert "pip install" in done.stderr


def test_the_list_for_running_is_every_dependency_but_torch():
    wanted = tomllib.loads((HOME / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = [line for line in (HOME / "requirements-running.txt").read_text().splitlines() if line[0] != "#"]
    assert listed == [one for one in wanted if not one.startswith("torch")]


@pytest.mark.parametrize(
    ("name", "verb"), [("translator", "translate"), ("classifier", "classify"), ("tagger", "tag")]
)
@pytest.mark.filterwarnings("ignore")
def test_a_model_can_be_pickled_and_used_after_a_fork(folder, phrasebook, name, verb):
    run, texts = getattr(padless.load(folder / name, threads=2), verb), list(phrasebook)[:40]
    expected = run(texts)
    assert pickle.loads(pickle.dumps(run))(texts) == expected
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(run, [texts, texts[:1]]).get(120) == [expected, expected[:1]]


def test_notices_belong_to_the_call_that_gave_them():
    with pytest.warns(padless.PadlessWarning, match="theirs"), collect_notices() as notices:  # noqa: PT031
        notify("mine")
        other = threading.Thread(target=notify, args=["theirs"])
        other.start()
        other.join()
    assert notices == ["mine"]
