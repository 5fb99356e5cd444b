"""Options reach the model's methods, or are refused by name."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import padless
import padless.torch as pt
from padless.cli import app


@pytest.fixture(scope="module")
def home(trained, tmp_path_factory):
    home, tokenizer = tmp_path_factory.mktemp("options"), padless.Tokenizer.load(trained)
    padless.load(trained).save(home / "translator")
    for name, options in {
        "classifier": {"labels": ["no", "yes"]},
        "tagger": {"labels": ["O", "B-animal"], "pooling": "none"},
        "embedder": {"output_width": 6},
    }.items():
        network = pt.TextEncoder(tokenizer.vocab_size, d_model=16, num_heads=2, d_ff=8, **options)
        pt.save(network, home / name, tokenizer)
    (home / "pairs.csv").write_text("de,en\nEin Hund rennt im Park.,A dog runs in the park.\n")
    rows = (f"{np.datetime64(day, 'D')},{np.datetime64(day + 3, 'D')},{day % 7}\n" for day in range(300))
    (home / "sales.csv").write_text("ordered,shipped,units\n" + "".join(rows))
    quickly = {"steps": 2, "progress": False, "threads": 1}
    padless.Forecaster.train(home / "sales.csv", 3, time="ordered", out=home / "forecaster", **quickly)
    return home


@pytest.fixture
def run(home, monkeypatch):
    monkeypatch.chdir(home)
    return lambda command: CliRunner().invoke(app, command)


def test_translate_takes_a_column(run):
    done = run("translate translator pairs.csv --text en")
    assert done.stdout == "de,en\nEin Hund rennt im Park.,Ein Hund rennt im Park.\n"


def test_a_translator_is_scored_on_two_columns(run):
    done = run("evaluate translator pairs.csv --source en --target de --beam 1 --json")
    assert json.loads(done.stdout)["bleu"] == 100


def test_embed_tells_the_width_that_it_wrote(run):
    assert "1 vectors of width 6" in run("embed embedder pairs.csv --text en --out v.npy").stderr


def test_evaluate_gives_a_forecaster_the_series_options(run):
    done = run("evaluate forecaster sales.csv --time ordered --target units --json")
    assert json.loads(done.stdout) == padless.load("forecaster").evaluate("sales.csv", time="ordered")
    assert "'absent'" in str(run("evaluate forecaster sales.csv --time absent").exception)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate forecaster sales.csv --beam 2", "--beam does not apply to a model for `padless forecast`"),
        ("evaluate translator pairs.csv --date-order dmy", "--date-order does not apply"),
        ("evaluate classifier pairs.csv --tokenize zh", "--tokenize does not apply"),
        ("evaluate tagger pairs.csv --label de", "--label does not apply"),
        ("evaluate tagger pairs.csv pairs.csv", "cannot take 2 files"),
        ("evaluate classifier pairs.csv pairs.csv --text en", "labels should be one column"),
        ("translate translator pairs.csv --text en --text de", "translate takes one column"),
        ("attention forecaster text --out a.png", "does not apply to a model for `padless forecast`"),
        ("attention classifier text --target x --out a.png", "--target does not apply"),
        ("attention translator two words --out a.png", "Put it in quotes"),
        ("attention embedder two words --out a.png", "takes single texts"),
        ("attention tagger two words --out a.png", "takes single texts"),
    ],
)
def test_what_a_model_does_not_take_is_refused(run, command, message):
    error = run(command).exception
    assert isinstance(error, padless.PadlessError)
    assert message in str(error)
