"""What `padless info` tells of our models and of imported ones."""

import json

from typer.testing import CliRunner

import padless.torch as pt
from padless.cli import app

CARD = """---
datasets: [reviews, tweets]
license: mit
model-index:
- results:
  - dataset: {name: reviews, split: test}
    metrics: [{type: accuracy, value: 0.912345}]
---
"""


def info(*arguments):
    return CliRunner().invoke(app, ["info", *map(str, arguments)], catch_exceptions=False).stdout


def lines_of(folder):
    return {
        name: value.strip() for name, value in (line.split("  ", 1) for line in info(folder).splitlines())
    }


def test_one_of_ours(trained):
    lines, whole = lines_of(trained), json.loads(info(trained, "--json"))
    assert lines["task"] == "translate (padless.Translator)"
    assert f"{whole['pairs']} pairs" in lines["trained on"]
    assert lines["scores"].startswith(f"bleu {whole['valid_bleu']}")


def test_an_imported_one_with_a_card_with_none_and_with_a_broken_one(build):
    folder = build("bert", "ForSequenceClassification")[0]
    assert lines_of(folder)["scores"] == "not recorded"
    (folder / "README.md").write_text(CARD)
    lines = lines_of(folder)
    assert (lines["labels"], lines["trained on"]) == ("LABEL_0, LABEL_1", "reviews, tweets")
    assert lines["scores"] == "accuracy 0.9123 on reviews test, by its own card"
    (folder / "README.md").write_text("---\nmodel-index: [3\n---\n")
    assert lines_of(folder)["task"].startswith("classify")


def test_a_bare_layer(tmp_path):
    pt.save(pt.FeedForward(4, 8), tmp_path)
    assert lines_of(tmp_path)["task"] == "none: it is a bare FeedForward"
