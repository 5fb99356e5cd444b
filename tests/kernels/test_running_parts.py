"""Each part of the NumPy back end against PyTorch's."""

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from padless.core.checkpoint import Checkpoint, Config
from padless.core.layouts import CachedLayout, PackedLayout
from padless.core.packing import offsets_of
from padless.core.settings import AttentionSettings, EmbeddingSettings
from padless.kernels.linear import quantise
from padless.kernels.residual import add
from padless.numpy import parts as fast
from padless.numpy.attention import Attend as FastAttend
from padless.numpy.weights import Weights
from padless.torch import parts
from padless.torch.attention import Attend

TOLERANCE = {"float32": 1e-5, "bfloat16": 1e-2, "int8": 3e-2}  # of the size of a sum
precisions = pytest.mark.parametrize("precision", TOLERANCE)
tensor = torch.from_numpy


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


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


def test_int8_sums_are_exact():
    x, weight, like = randn(9, 67), randn(70, 67), np.empty(0, np.int8)
    (left, left_scale), (right, right_scale) = (quantise(m, like, 0, len(m)) for m in (x, weight))
    expected = (left.astype(np.int64) @ right.T) * left_scale[:, None] * right_scale
    assert_allclose(linear(weight, np.zeros(70), None, "int8")(x), expected, rtol=3e-7)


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
    scores, ids = table.best(x, count, banned)
    assert_allclose(scores, plain.best(tensor(x), count, tensor(banned))[0], atol=2e-5)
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
    packing = PackedLayout(*(offsets_of(np.array(side)) for side in zip(*lengths, strict=True)))
    query = 2 * randn(packing.query_offsets[-1] + 3, settings.d_model)
    key, value = randn(2, packing.key_offsets[-1] + 1, settings.d_model)
    expected = Attend(settings.description)(*map(tensor, (query, key, value)), layout=packing, causal=causal)
    found = FastAttend(settings.description, "float32")(query, key, value, layout=packing, causal=causal)
    assert_allclose(found, expected, atol=2e-5)


@precisions
@given(
    st.lists(st.integers(0, 40), min_size=1, max_size=4), st.integers(1, 3), st.integers(1, 70), st.booleans()
)
@example([1500, 2], 2, 64, False)
def test_cached_attention(precision, lengths, heads, head_width, rotary):
    settings = AttentionSettings(
        d_model=heads * head_width, num_heads=heads, rotary=rotary and not head_width % 2
    )
    cells, plain, stand_in = (
        CachedLayout(),
        Attend(settings.description),
        FastAttend(settings.description, precision),
    )
    cells.add_rows(np.array(lengths))
    past = randn(2, sum(lengths), settings.d_model)
    plain.remember(cells, *tensor(past))
    stand_in.remember(cells, *past)
    for rows in 3, 90, 2:  # beams multiply, which makes the cache grow, and then leave
        cells.select(np.arange(rows) % len(cells.lengths))
        cells.extend()
        new = randn(3, rows, settings.d_model)
        expected = plain(*tensor(new), layout=cells, causal=True)
        assert_allclose(stand_in(*new, layout=cells, causal=True), expected, atol=4 * TOLERANCE[precision])
