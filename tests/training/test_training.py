import io
import logging
import math
import os
import random
import signal

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from torch.testing import assert_close

import padless
from padless import PadlessError, PadlessWarning, Translator
from padless.data.files.spool import Spool
from padless.model.settings import TransformerSettings
from padless.runtime.machine import Machine
from padless.tasks.translate import recipe
from padless.torch import Encoder
from padless.training.data import held_out, in_batches, split_evenly
from padless.training.optimiser import Optimiser
from padless.training.options import Options
from padless.training.parallel import workers as launch
from padless.training.recipe import Recipe, Schedule
from padless.training.team import Team


@pytest.fixture
def train(phrasebook):
    english, german = list(phrasebook), list(phrasebook.values())

    def train(sources=english, targets=german, **options):
        return Translator.train(sources, targets, **{"steps": 5, "progress": False, "threads": 1} | options)

    return train


def flat(translator):
    return np.concatenate([weight.ravel() for _, weight in sorted(translator.saved.weights.items())])


def test_a_seed_and_a_number_of_steps_repeat_exactly(train):
    first, again, other = (flat(train(seed=seed, dropout=0.2, subword_dropout=0.1)) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("workers", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_workers_agree_with_one_process(train, monkeypatch, workers):
    options = {
        "precision": "float32",
        "dropout": 0.0,
        "subword_dropout": 0.0,
        "batch_tokens": 300,
        "steps": 8,
    }
    alone = train(**options)
    monkeypatch.setattr(launch, "count_workers", lambda job: workers)
    together = train(**options, threads=workers)
    assert together.card["workers"] == workers
    assert together.card["valid_loss"] == pytest.approx(alone.card["valid_loss"], abs=1e-3)
    assert np.abs(flat(alone) - flat(together)).mean() < 1e-5


def test_the_callers_process_is_left_as_it_was(train):
    def state():
        return {
            "threads": torch.get_num_threads(),
            "seeds": (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
            "environment": dict(os.environ),
            "handlers": [signal.getsignal(number) for number in signal.valid_signals()],
            "logging": (logging.root.level, list(logging.root.handlers)),
        }

    before = state()
    train(threads=3).translate(["A dog runs."] * 99)
    assert state() == before


@pytest.mark.slow
def test_training_goes_on_from_a_model(train, trained):
    further = train(start_from=trained, steps=2)
    assert further.translate("A dog runs.") == "Ein Hund rennt."
    assert not np.array_equal(flat(further), flat(padless.load(trained)))
    with pytest.raises(PadlessError, match="d_model cannot be 32"):
        train(start_from=trained, d_model=32)


def test_skipped_pairs_are_reported_with_their_lines(train):
    sources, targets = ["a", "", "b", "1" * 2000, "c"], ["x", "y", "z", "w", "v"]
    options = {"valid": (["a"], ["x"]), "d_model": 8}
    with pytest.warns(PadlessWarning) as notes:
        card = train(sources, targets, **options).card
    assert [str(note.message).split("skipped ")[1] for note in notes] == [
        "1 pair with an empty side (line 2)",
        "1 pair with a side of more than 1,024 tokens (line 4)",
    ]
    assert (card["pairs"], sum(card["skipped"].values())) == (3, 2)
    with pytest.raises(PadlessError, match=r"empty side \(line 2\)"):
        train(sources, targets, strict=True, **options)


def test_no_held_out_source_is_trained_on(phrasebook):
    pairs = Spool.of("pairs", enumerate(list(phrasebook.items()) * 3), io.BytesIO())
    is_held = held_out(pairs, 0)
    learned, held = pairs.take(~is_held), pairs.take(is_held)
    assert not dict(learned).keys() & dict(held).keys()
    assert 0 < len(list(held)) == 3 * len(phrasebook) - len(list(learned))


def test_settings_come_from_a_file_unless_given(tmp_path):
    (tmp_path / "run.toml").write_text("minutes = 3\nd_model = 32\ndropout = 0.2\n", "utf-16")
    chosen = Options.chosen({"steps": 4, "dropout": 0}, tmp_path / "run.toml")
    assert chosen == {"steps": 4, "d_model": 32, "dropout": 0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"d_model": 10, "num_heads": 4}, "d_model=10 into num_heads=4"),
        ({"d_model": 10**6}, "GB to train"),
        ({"encoder_layers": 10**9}, "GB to train"),
        ({"vocab_size": 100}, "vocab_size cannot be 100.* 259"),
        ({"steps": 0}, "steps .* not 0"),
        ({"minutes": math.nan}, "minutes cannot be nan"),
        ({"minutes": 1, "steps": 1}, "not both"),
        ({"dropout": 1.5}, "dropout .* not 1.5"),
        ({"epochs": 3}, "'epochs' is not one of minutes"),
        ({"precision": "int4"}, "not 'int4'"),
    ],
)
def test_impossible_settings_are_refused_before_the_files_are_read(options, message):
    with pytest.raises(PadlessError, match=message):
        Translator.train("missing.en", "missing.de", **options)


def test_more_time_and_data_buy_a_larger_model_and_repetition_more_dropout():
    def choose(minutes, tokens):
        return recipe.choose(
            Options(minutes=minutes), Machine("cpu", "float32", 4), 8000, tokens, tokens, None
        )[0]

    weights = TransformerSettings.matrix_weights
    assert weights(choose(1, 10**7)) < weights(choose(60, 10**7)) > weights(choose(60, 10**4))
    assert choose(60, 10**8).dropout < choose(60, 10**5).dropout


@given(st.lists(st.integers(1, 50), min_size=1, max_size=200), st.integers(1, 500), st.integers(1, 5))
def test_batches_and_shares_hold_each_example_once(sizes, batch_tokens, workers):
    sizes, order = np.array(sizes), np.arange(len(sizes))[::-1]
    batches = in_batches(order, sizes, batch_tokens)
    assert_array_equal(
        np.concatenate([part for b in batches for part in split_evenly(b, sizes, workers)]), order
    )
    assert all(0 < sizes[batch].sum() <= 1.5 * batch_tokens + 50 for batch in batches)


def test_the_rate_rises_holds_and_reaches_zero_with_the_budget():
    rates = [Schedule(False).rate(step, step / 1000) for step in range(1001)]
    assert rates[:100] == sorted(rates[:100])
    assert rates[200:] == sorted(rates[200:], reverse=True)
    assert (rates[200], rates[1000]) == (1, 0)


@pytest.mark.slow
def test_the_optimiser_is_pytorchs_muon_and_adamw():
    torch.manual_seed(0)
    ours, theirs = Encoder(2, 16, 2, 40), Encoder(2, 16, 2, 40)
    theirs.load_state_dict(ours.state_dict())
    settings = Recipe(
        batch_tokens=1, learning_rate=0.01, weight_decay=0.5, label_smoothing=0, subword_dropout=0, seed=0
    )
    optimiser = Optimiser(ours, settings, Team(), torch.float32)
    matrices, rest = ([w for w in theirs.parameters() if w.ndim == axes] for axes in (2, 1))
    judges = (
        torch.optim.Muon(matrices, 0.01, 0.5, ns_steps=3, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, 0.01, (0.9, 0.98), weight_decay=0.5),
    )
    for number in 1, 2, 3:
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            other.grad = one.grad.normal_().clone()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1)
        optimiser.step(number, 1, 1)
        for judge in judges:
            judge.step()
    assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-3, rtol=0)  # theirs works in bfloat16


def test_a_schedule_that_was_extended_rises_from_where_it_was_and_falls_again():
    schedule = Schedule(False, first_step=900, first_rate=0.2)
    rates = [schedule.rate(900 + step, step / 1000) for step in range(1001)]
    assert (rates[0], rates[200], rates[1000]) == (0.2, 1, 0)
    assert np.abs(np.diff(rates)).max() < 0.02
