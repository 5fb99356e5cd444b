import re
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import padless
from padless import PadlessError, PadlessWarning, Tokenizer
from padless.cli import app
from padless.data.tokens.spelling import spell
from padless.tasks.attention import Attention

PNG = b"\x89PNG"
NO_FONT_HAS = "\U00030edd"


@pytest.fixture(scope="module")
def translator(trained):
    return padless.load(trained)


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.train(["A dog sings.", "Ein Mädchen"] * 9, 400)


def uniform(tokens, layers=1, heads=1):
    weights = np.full((layers, heads, len(tokens), len(tokens)), 1 / len(tokens))
    return Attention({"encoder": weights}, {"encoder": tokens}, {"encoder": tokens})


def texts_in(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def test_words_their_parts_and_split_characters(tokenizer):
    (ids,) = tokenizer.encode(["Mädchen dogs €"])
    assert spell(tokenizer, ids) == ["Mädchen", "do", "·gs", "␣", "€ (1/3)", "€ (2/3)", "€ (3/3)"]


@given(st.text(st.characters(codec="utf-8", exclude_characters=" ·␣()"), min_size=1, max_size=12))
@example("a\ufffd\ufffdö")
def test_the_labels_spell_the_text(tokenizer, text):
    (ids,) = tokenizer.encode([text])
    labels = spell(tokenizer, ids)
    assert len(labels) == len(ids)
    firsts = [label for label in labels if not re.search(r" \([2-9]/\d\)$", label)]
    assert re.sub(r" \(1/\d\)|[·␣]", "", "".join(firsts)) == text


def test_a_translator_is_watched_while_it_writes_its_own_translation(translator):
    seen = translator.attention("A girl sleeps.")
    assert seen.translation == "Ein Mädchen schläft."
    assert seen.queries["cross"] == ["Ein", "Mädchen", "schläft", ".", "</s>"]
    assert seen.keys["decoder"] == ["<s>", "Ein", "Mädchen", "schläft", "."]
    for part, weights in seen.weights.items():
        assert weights.shape[2:] == (len(seen.queries[part]), len(seen.keys[part]))
        assert_allclose(weights.sum(-1), 1, atol=1e-5)
    assert not np.triu(seen.weights["decoder"], 1).any()


def test_sentences_that_are_translated_apart_do_not_attend_to_each_other(translator):
    both, second = (translator.attention(text) for text in ("A dog runs. A cat eats.", "A cat eats."))
    rows, columns = second.weights["cross"].shape[2:]
    assert_allclose(both.weights["cross"][..., -rows:, -columns:], second.weights["cross"], atol=1e-6)
    assert not both.weights["cross"][..., -rows:, :-columns].any()


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        (" ", None, "text is blank"),
        ("dog " * 200, None, "text has 201 tokens.* at most 128"),
        ("A dog.", "Hund " * 200, "translation has 201 tokens"),
        ([3], None, "not a string"),
        (["A dog.", "A cat.", "A man."], None, "one text at a time"),
        (("A dog.", "A cat."), None, "one text at a time"),
    ],
)
def test_texts_that_are_refused(translator, text, target, message):
    with pytest.raises(PadlessError, match=message):
        translator.attention(text, target)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"part": "cross"}, "no part 'cross', only encoder"),
        ({"layer": 0}, "layer must be from 1 to 2"),
        ({"head": 4}, "head must be from 1 to 3"),
        ({"head": 1, "average": True}, "not both"),
        ({"file": "picture.jpg"}, "cannot draw"),
    ],
)
def test_choices_that_are_refused(options, message):
    with pytest.raises(PadlessError, match=message):
        uniform(["a"], 2, 3).plot(**options)


def test_the_chosen_map_is_the_one_drawn(translator):
    seen = translator.attention("A dog runs.")
    figure = seen.plot(part="cross", layer=2, head=1)
    assert_allclose(figure.axes[0].images[0].get_array(), seen.weights["cross"][1, 0])
    assert [text for text in texts_in(figure) if "layer" in text] == ["layer 2, head 1"]


def test_too_many_maps_are_averaged():
    with pytest.warns(PadlessWarning, match="averaged"):
        figure = uniform(["a"] * 50, 2, 64).plot()
    assert "layer 2, mean of heads" in texts_in(figure)


def test_text_stays_text(tmp_path):
    tokens = ["$x^2$", r"$\nonsense{$", "<b>&amp;", NO_FONT_HAS]
    uniform([*tokens, "\0"]).plot(tmp_path / "a.svg")
    assert {*tokens, r"\x00"} <= set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    with pytest.warns(PadlessWarning, match="no font here"):
        figure = uniform(tokens).plot(tmp_path / "a.pdf")
    assert {*tokens[:3], "U+30EDD"} <= set(texts_in(figure))
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


def test_it_shows_in_a_notebook_whatever_the_hosts_style_and_leaves_that_alone():
    plain = uniform(["$a$", "b"])._repr_png_()
    style = {"text.usetex": True, "text.color": "white", "figure.facecolor": "black", "axes.grid": True}
    with matplotlib.rc_context(style):
        before = matplotlib.rcParams.copy()
        assert uniform(["$a$", "b"]).figure._repr_png_() == plain
        assert matplotlib.rcParams.copy() == before
    assert plain.startswith(PNG)


def test_the_command_draws_and_prints_the_translation_without_pyplot(trained, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "padless", "attention", trained, "A dog runs."]
    done = subprocess.run([*command, "--out", tmp_path / "a.png"], capture_output=True, text=True)
    assert done.stdout == "Ein Hund rennt.\n"
    assert "pyplot" not in done.stderr
    assert (tmp_path / "a.png").read_bytes().startswith(PNG)


def test_the_destination_is_checked_before_the_model_is_opened(tmp_path):
    done = CliRunner().invoke(app, ["attention", "./missing", "text", "--out", f"{tmp_path}/no/a.png"])
    assert "cannot draw" in str(done.exception)
