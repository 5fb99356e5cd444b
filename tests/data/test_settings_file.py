import pytest

from padless import PadlessError
from padless.training.options import Options


def read(tmp_path, content):
    (tmp_path / "run.toml").write_text(content, "utf-8")
    return Options(**Options.chosen({}, tmp_path / "run.toml"))


@pytest.mark.parametrize(
    "content",
    [
        'steps = 1000\npositions = "rotary"\nlearning_rate = 3e-4\ngated = true',
        '[model]\npositions = "rotary"\ngated = true\n[training]\nsteps = 1_000\nlearning_rate = 0.0003',
    ],
    ids=["clean", "sections"],
)
def test_every_form_gives_the_same_settings(tmp_path, content):
    assert read(tmp_path, content) == Options(steps=1000, positions="rotary", learning_rate=3e-4, gated=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("d_model = 64\n[small]\nd_model = 32", "line 3: d_model is set twice"),
        ("steps = 5\nlr = 0.1", "line 2: 'lr' is not one of"),
        ('# seed = 1\nsteps = "many"', "line 2: steps cannot be 'many'"),
        ('steps = "1000"', "line 1: steps cannot be '1000'"),
        ("Learning-Rate = 0.1", "line 1: 'Learning-Rate' is not one of .*learning_rate"),
        ("steps: 5", "not valid TOML.*line 1.*dropout = 0.1"),
    ],
)
def test_mistakes_are_named_with_their_line(tmp_path, content, message):
    with pytest.raises(PadlessError, match=message):
        read(tmp_path, content)
