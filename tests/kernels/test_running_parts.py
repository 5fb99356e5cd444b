"""Each part of the NumPy back end against PyTorch's."""

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from padless.checkpoint import Checkpoint, Config
from padless.kernels.residual import add
from padless.model.layouts import CachedLayout, PackedLayout
from padless.model.packing import offsets_of
from padless.model.settings import AttentionSettings, EmbeddingSettings
from padless.numpy import parts as fast
from padless.numpy.attention import Attend as FastAttend
from padless.numpy.placing import Placer
from padless.numpy.weights import Weights
from padless.torch import parts
from padless.torch.attention import Attend
from tests.kernels.against_numpy import AWKWARD_ROWS, randn, stored_integers

TOLERANCE = {"float32": 1e-5, "int16": 2e-3, "bfloat16": 1e-2, "int8": 3e-2}  # of the size of a sum
precisions = pytest.mark.parametrize("precision", TOLERANCE)
tensor = torch.from_numpy


def weights(precision, **arrays):
    return Weights(Checkpoint(Config(kind="", settings={}), arrays), "the model", precision)


def linear(weight, bias, activation, precision):
    return fast.Linear(weights(precision, weight=weight, bias=bias), *weight.shape[::-1], activation)


@precisions
@given(
    st.integers(1, 30),
    st.integers(1, 150),
    st.integers(1, 150),
    st.sampled_from([None, "relu", "gelu", "silu", "tanh"]),
)
@example(700, 1100, 70, "gelu")  # several blocks of rows
@torch.no_grad()
def test_linear(precision, rows, inputs, outputs, activation):
    plain, x = parts.Linear(inputs, outputs, activation), 3 * randn(rows, inputs)
    plain.bias.copy_(tensor(randn(outputs)))
    found = linear(plain.weight.numpy(), plain.bias.numpy(), activation, precision)(x)
    size = np.abs(x).max() * float(plain.weight.norm(dim=1).max())
    assert_allclose(found, plain(tensor(x)), atol=TOLERANCE[precision] * size + 1e-6)


@pytest.mark.parametrize("precision", ["int8", "int16"])
@pytest.mark.parametrize("kind", AWKWARD_ROWS)
@hypothesis_settings(max_examples=8)
@given(st.one_of(st.integers(1, 200), st.sampled_from([4096, 30_001])), st.integers(1, 7))
def test_no_sum_overflows(precision, kind, width, rows):
    """A sum is largest where a row meets itself or its negative."""
    x = AWKWARD_ROWS[kind](randn(rows, width)).astype(np.float32)
    weight = np.concatenate([x, -x, randn(3, width)])
    left, left_scales = stored_integers(x, precision, is_weight=False)
    right, right_scales = stored_integers(weight, precision, is_weight=True)
    expected = (left @ right.T) * left_scales.astype(np.float64) * right_scales.T
    found = linear(weight, np.zeros(len(weight)), None, precision)(x)
    assert_allclose(found, expected, rtol=1e-6, atol=1e-36)


@given(st.integers(8, 3072), st.sampled_from(["normal", "outliers"]))
def test_int16_is_more_exact_than_bfloat16(width, kind):
    x, weight = AWKWARD_ROWS[kind](randn(40, width)).astype(np.float32), randn(64, width)
    found = [linear(weight, np.zeros(64), None, precision)(x) for precision in ("int16", "bfloat16")]
    errors = [np.linalg.norm(y - x.astype(np.float64) @ weight.T) for y in found]
    assert errors[0] < errors[1]


@precisions
def test_a_row_ignores_its_company(precision):
    layer, x = linear(randn(33, 40), randn(33), None, precision), randn(9, 40)
    x[1] *= 1000
    x[2] = 0
    assert_array_equal(np.concatenate([layer(row[None]) for row in x]), layer(x))
    assert_array_equal(layer(x)[2], randn(33))


@precisions
@given(st.integers(1, 14), st.integers(1, 40), st.integers(8, 300), st.integers(1, 6))
@torch.no_grad()
def test_best_is_the_top_of_the_log_softmax(precision, rows, width, words, count):
    table, x, banned = (
        fast.OutputTable(weights(precision, weight=randn(words, width)), words, width, False),
        randn(rows, width),
        np.array([0, 3]),
    )
    plain = parts.Table(words, width)
    plain.scores = lambda _: tensor(table.scores(x))  # test_linear judges these
    scores, ids = table.best(x, count, banned, True)
    assert_allclose(scores, plain.best(tensor(x), count, tensor(banned), True)[0], atol=2e-5)
    assert_allclose(scores, plain.scores(x).log_softmax(-1).gather(1, tensor(ids)), atol=2e-5)
    assert not np.isin(ids, banned).any()


@given(st.integers(1, 20), st.integers(1, 100), st.booleans())
def test_add_and_norm(rows, width, with_update):
    x, update, (weight, bias) = randn(rows, width) + 5, randn(rows, width, 1)[..., 0], randn(2, width)
    summed = x + update * with_update
    given = add(x, update) if with_update else x
    expected = torch.nn.functional.layer_norm(
        tensor(summed).double(), [width], *map(torch.DoubleTensor, (weight, bias))
    )
    assert_allclose(
        fast.Norm(
            weights("float32", weight=weight, bias=bias), EmbeddingSettings(d_model=width, vocab_size=1)
        )(given),
        expected,
        atol=2e-4,
    )
    assert_allclose(given.value if with_update else given, summed, atol=1e-6)


LENGTHS = st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=4)


@given(LENGTHS, st.integers(1, 3), st.integers(1, 40), st.booleans(), st.booleans())
@example([(1100, 1100), (1, 1)], 2, 32, True, True)
def test_packed_attention(lengths, heads, head_width, causal, rotary):
    settings = AttentionSettings(
        d_model=heads * head_width, num_heads=heads, rotary=rotary and not head_width % 2
    )
    place = Placer(1, settings.d_model, settings.rotary, "float32")
    packing = PackedLayout(*(offsets_of(np.array(side)) for side in zip(*lengths, strict=True)))
    query = 2 * randn(packing.query_offsets[-1] + 3, settings.d_model)
    key, value = randn(2, packing.key_offsets[-1] + 1, settings.d_model)
    expected = Attend(settings.description)(*map(tensor, (query, key, value)), layout=packing, causal=causal)
    found = FastAttend(settings.description, 0)(
        query, key, value, layout=place(packing, len(query), len(key)), causal=causal
    )
    assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@given(
    st.lists(st.integers(0, 40), min_size=1, max_size=4),
    st.integers(1, 3),
    st.sampled_from([6, 72]),
    st.booleans(),
)
@example([1500, 2], 2, 72, True)
def test_cached_attention(precision, lengths, heads, head_width, rotary):
    settings = AttentionSettings(
        d_model=heads * head_width, num_heads=heads, rotary=rotary and not head_width % 2
    )
    cells, plain, stand_in = (
        CachedLayout(),
        Attend(settings.description),
        FastAttend(settings.description, 0),
    )
    place = Placer(1, settings.d_model, settings.rotary, precision)
    cells.add_rows(np.array(lengths))
    past = randn(2, sum(lengths), settings.d_model)
    plain.remember(cells, *tensor(past))
    stand_in.remember(place(cells), *past)
    for rows in 3, 90, 2:  # beams multiply, which makes the cache grow, and then leave
        cells.select(np.arange(rows) % len(cells.lengths))
        cells.extend()
        new = randn(3, rows, settings.d_model)
        expected = plain(*tensor(new), layout=cells, causal=True)
        assert_allclose(
            stand_in(*new, layout=place(cells), causal=True), expected, atol=4 * TOLERANCE[precision]
        )
