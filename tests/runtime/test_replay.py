"""Replayed calls, with and without help inside each product, against PyTorch and against each other."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from padless.kernels.replay import CROWDED, PARTS
from padless.model.packing import Packed
from padless.numpy.crew import crew
from padless.runtime.machine import Machine
from padless.runtime.runner import Runner
from padless.torch import TextEncoder
from padless.torch.saving import to_checkpoint

TEXTS = st.lists(st.lists(st.integers(1, 19), min_size=1, max_size=70), min_size=1, max_size=3)


def encoder(**options):
    torch.manual_seed(0)
    return TextEncoder(20, d_model=96, num_heads=3, d_ff=200, encoder_layers=3, **options).eval()


def runner_of(model, precision, threads):
    return Runner.of(to_checkpoint(model), "the model", Machine("cpu", precision, threads))


@settings(max_examples=10)
@given(st.lists(TEXTS, min_size=2, max_size=2), st.booleans(), st.booleans(), st.booleans())
def test_a_recording_serves_batches_of_any_size(batches, gated, norm_first, rotary):
    model = encoder(gated=gated, norm_first=norm_first, positions="rotary" if rotary else "sinusoidal")
    runner = runner_of(model, "float32", 2)
    for ids in [*map(Packed.of, batches), Packed.of([[3, 4] * 150])]:
        expected = model(torch.from_numpy(ids.padded(0))).detach()
        assert_allclose(runner.encode_texts(ids), expected, atol=2e-5)


@pytest.mark.parametrize("precision", ["int8", "int16"])
def test_help_changes_no_bit(precision):
    model, ids = encoder(), Packed.of([[3, 4, 5] * 30, [6]])
    expected, board = runner_of(model, precision, 1).encode_texts(ids), crew().board
    for threads in 2, 5:
        board[0, CROWDED], runner = 0, runner_of(model, precision, threads)
        for _ in range(20):
            assert_array_equal(runner.encode_texts(ids), expected)
        assert board[threads - 1, PARTS] == threads


def test_callers_side_by_side_each_get_their_own_answer():
    runner = runner_of(encoder(), "int16", 2)
    batches = [Packed.of([[1 + n % 19] * (1 + n)]) for n in range(60)]
    expected = list(map(runner.encode_texts, batches))
    with ThreadPoolExecutor(4) as callers:
        assert_array_equal(list(callers.map(runner.encode_texts, batches * 5)), expected * 5)
