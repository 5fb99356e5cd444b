"""The examples at a tiny size."""

import csv
import itertools
import runpy
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import torch

import padless
import padless.keras
from padless import checkpoint
from padless.tasks.translate.sentences import split_sentences

ROOT = Path(__file__).parents[1]
NUMBERS = {"one": "eins", "two": "zwei", "three": "drei", "four": "vier"}


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)
    torch.manual_seed(0)


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"]


def write_table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def command(*arguments, lines=()):
    done = subprocess.run(
        [sys.executable, "-m", "padless", *map(str, arguments)],
        input="".join(f"{line}\n" for line in lines),
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def greedy_in_torch(folder, lines):
    return command("translate", folder, "--beam", 1, "--precision", "float32", lines=lines)


def greedy_in_keras(folder, lines):
    """The textbook loop, with a whole pass for each token, and the translator's limit on length."""
    model, translator = padless.keras.load(folder), padless.load(folder, precision="float32")
    tokenizer, task_settings = translator.tokenizer, translator.task_settings
    longest = np.array(
        [
            int(task_settings.output_ratio * len(ids)) + task_settings.output_slack
            for ids in tokenizer.encode(lines)
        ]
    )
    source, rows = tokenizer.batch(lines), np.arange(len(lines))
    target, found = np.full((len(lines), 1), tokenizer.start_id), [None] * len(lines)
    while len(rows):
        logits = model((source[rows], target))[:, -1].numpy()
        logits[:, [tokenizer.padding_id, tokenizer.start_id]] = -np.inf
        target = np.column_stack([target, logits.argmax(-1)])
        ended = (target[:, -1] == tokenizer.end_id) | (target.shape[1] > longest[rows])
        for row, text in zip(rows[ended], tokenizer.decode(target[ended]), strict=True):
            found[row] = text.strip()
        rows, target = rows[~ended], target[~ended]
    return found


@pytest.mark.slow
@pytest.mark.parametrize("name", ["classify_keras", "classify_torch"])
def test_the_classifiers_learn(name, tmp_path):
    rng, filler = np.random.default_rng(0), ["please", "send", "my", "card", "now"]
    labels = rng.choice(list(NUMBERS), 400)
    rows = [
        (" ".join(rng.permutation([label, *rng.choice(filler, rng.integers(4))])), label) for label in labels
    ]
    train = write_table(tmp_path / "train.csv", ["text", "label"], rows[:350])
    test = write_table(tmp_path / "test.csv", ["text", "label"], rows[350:])
    assert example(name)(train, test, epochs=6, d_model=32) > 0.9


@pytest.mark.slow
def test_a_task_in_one_file_learns(phrasebook, tmp_path):
    rows = [(text, 1 + 2 * ("dog" in text) + ("park" in text)) for text in phrasebook]
    table = write_table(tmp_path / "ratings.csv", ["text", "score"], rows)
    script = ROOT / "examples" / "new_task.py"
    subprocess.run([sys.executable, script, table, tmp_path / "m"], check=True, capture_output=True)
    rater = runpy.run_path(str(script))["Rater"](checkpoint.read(tmp_path / "m"))
    assert rater.rate(["A cat runs.", "A dog eats in the park."]) == pytest.approx([1, 4], abs=0.2)


@pytest.mark.slow
def test_the_price_model_learns_calm_and_wild_spells(tmp_path):
    spread = np.tile(np.repeat([0.001, 0.03], 50), 10)
    prices = 100 * np.exp(np.cumsum(np.random.default_rng(0).laplace(0, spread)))
    file = write_table(tmp_path / "prices.csv", ["Close"], prices[:, None])
    learned, naive = example("prices_keras")(file, window=8, epochs=10, d_model=16)
    assert learned < naive - 0.1


@pytest.mark.slow
def test_a_translator_trained_in_keras_runs_from_the_command_line(tmp_path):
    phrases = list(itertools.permutations(NUMBERS, 2))
    sources = [" ".join(words) for words in phrases]
    targets = [" ".join(map(NUMBERS.get, words)) for words in phrases]
    files = tmp_path / "train.en", tmp_path / "train.de"
    for file, lines in zip(files, (sources, targets), strict=True):
        file.write_text("\n".join(lines * 150))
    example("translate_keras")(*files, tmp_path / "model", epochs=2, d_model=32, batch=12)
    lines = [*sources, "one two three", "four"]  # the last two are unlike any it has seen
    translations = greedy_in_torch(tmp_path / "model", lines)
    assert translations[:-2] == targets
    assert translations == greedy_in_keras(tmp_path / "model", lines)


@pytest.mark.slow
def test_the_keras_classifier_reaches_85_percent_on_banking77(real_data):
    folder = real_data / "banking77"
    assert example("classify_keras")(folder / "train.csv", folder / "test.csv") >= 0.85


@pytest.mark.slow
def test_a_multi30k_model_gives_the_same_greedy_translations_in_keras(real_data, tmp_path):
    data, model = real_data / "multi30k" / "tok", tmp_path / "model"
    command("train", "translate", data / "train.en", data / "train.de", "--out", model, "--steps", 400)
    rules = padless.load(model).task_settings.sentence_rules
    lines = (data / "test2016.en").read_text("utf-8").splitlines()
    sentences = [sentence for line in lines for sentence in split_sentences(line, rules)]
    batches = [sentences[i : i + 100] for i in range(0, len(sentences), 100)]
    found = [text for batch in batches for text in greedy_in_keras(model, batch)]
    assert found == greedy_in_torch(model, sentences)
