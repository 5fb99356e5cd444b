"""The stand-ins for training against the plain parts, in outputs and gradients."""

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from padless.kernels.gradients import cross_entropy
from padless.model.layouts import PackedLayout
from padless.model.packing import Packed
from padless.runtime.runner import Runner
from padless.runtime.torch_runners import plain
from padless.tasks.translate.examples import Pairs
from padless.torch import EncoderLayer, Transformer
from padless.torch.stand_ins.fused import fuse
from padless.torch.stand_ins.products import array
from padless.training.recipe import Recipe

RECIPE = Recipe(
    batch_tokens=1, learning_rate=1, weight_decay=0, label_smoothing=0.1, subword_dropout=0, seed=0
)
OPTIONS = st.fixed_dictionaries(
    {
        "norm_first": st.booleans(),
        "gated": st.booleans(),
        "tie_embeddings": st.booleans(),
        "activation": st.sampled_from(["relu", "gelu", "silu"]),
        "positions": st.sampled_from(["sinusoidal", "learned", "rotary"]),
        "num_heads": st.sampled_from([1, 3]),
        "d_model": st.sampled_from([6, 18, 48, 102]),
        "d_ff": st.integers(1, 70),
        "vocab_size": st.integers(5, 90),
    }
)
LENGTHS = st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=4)


def random_pairs(lengths, vocab_size):
    arrays = {"special": np.array([0, 1]), "halves": None}
    for side, counts in zip(("source", "target"), zip(*lengths, strict=True), strict=True):
        packed = Packed.of([torch.randint(2, vocab_size, (count,)).tolist() for count in counts])
        arrays |= {f"{side}_ids": packed.ids, f"{side}_lengths": packed.lengths}
    return Pairs(arrays, RECIPE)


@pytest.mark.parametrize(
    ("precision", "tolerance"),
    [
        ("float32", 1e-4),
        ("int16", 0.03),
        pytest.param("bfloat16", 0.1, marks=pytest.mark.slow),
        ("int8", 0.3),
    ],
)
@settings(max_examples=12)
@given(OPTIONS, LENGTHS)
@example({"vocab_size": 9001, "d_model": 32, "num_heads": 2, "d_ff": 40}, [(300, 700), (1, 1)])
def test_a_whole_step(precision, tolerance, options, lengths):
    torch.manual_seed(0)
    model = Transformer(**options, encoder_layers=2, decoder_layers=1, dropout=0.0)
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    pairs, everything = random_pairs(lengths, options["vocab_size"]), np.arange(len(lengths))
    losses = [
        pairs.loss(Runner(*plain(m, "cpu")), everything, None)[0] for m in (fuse(model, precision), model)
    ]
    assert_close(*losses, rtol=tolerance / 10, atol=tolerance)
    found, expected = (torch.autograd.grad(loss / 3, list(model.parameters())) for loss in losses)
    size = torch.cat([gradient.flatten() for gradient in expected]).norm()
    for one, other in zip(found, expected, strict=True):
        assert (one - other).norm() <= tolerance * (other.norm() + 0.05 * size)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@given(st.integers(1, 9), st.integers(2, 70), st.sampled_from([0.0, 0.1]))
def test_the_loss_and_each_logits_gradient(dtype, rows, words, smoothing):
    logits, labels = (
        (5 * torch.randn(rows, words)).to(dtype),
        torch.randint(words, (rows,), dtype=torch.int32),
    )
    exact = logits.float().clone().requires_grad_()
    options = {"ignore_index": 0, "reduction": "sum", "label_smoothing": smoothing}
    expected = torch.nn.functional.cross_entropy(exact, labels.long(), **options)
    assert cross_entropy(
        array(logits), labels.numpy(), 0, smoothing, np.zeros(words, np.float32)
    ) == pytest.approx(expected.item(), abs=2e-4)
    assert_close(logits, torch.autograd.grad(expected, exact)[0].to(dtype))


@pytest.mark.parametrize("norm_first", [False, True])
def test_dropout_in_the_fused_norm_has_the_gradient_of_its_own_mask(norm_first):
    model = Transformer(
        20, d_model=18, num_heads=2, d_ff=9, activation="gelu", dropout=0.3, norm_first=norm_first
    )
    pairs, runner = random_pairs([(5, 7), (9, 3)], 20), Runner(*plain(fuse(model, "float32"), "cpu"))

    def loss():
        torch.manual_seed(1)
        return pairs.loss(runner, np.arange(2), None)[0]

    table = model.embedding.tokens.weight
    (gradient,) = torch.autograd.grad(loss(), table)
    nudge = 1e-3 * gradient / gradient.norm()
    table.data += nudge
    higher = loss()
    table.data -= 2 * nudge
    assert_close((higher - loss()) / 2e-3, gradient.norm(), rtol=0.02, atol=0)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_is_unbiased_independent_and_follows_the_seed(rate):
    model = Transformer(5, d_model=2, num_heads=1, d_ff=2, dropout=rate)
    dropout, ones = fuse(model, "float32").embedding.dropout, torch.ones(1000, 203)
    torch.manual_seed(1)
    first, second = dropout(ones), dropout(ones)
    assert_close(first.unique(), torch.tensor([0, 1 / (1 - rate)]))
    assert abs((first == 0).float().mean() - rate) < 0.005
    for one, other in (first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1]):
        assert abs(np.corrcoef(one.flatten(), other.flatten())[0, 1]) < 0.01
    torch.manual_seed(1)
    assert torch.equal(dropout(ones), first)
    model.eval()
    assert torch.equal(dropout(ones), ones)


def test_fusing_leaves_the_layer_as_it_was():
    layer, x, offsets = EncoderLayer(8, 2, 12, dropout=0.0), torch.randn(5, 8), np.array([0, 5])
    before = layer(x[None])
    assert_close(fuse(layer, "float32")(x, PackedLayout(offsets, offsets)), before[0])
    assert torch.equal(layer(x[None]), before)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_sampled_gradient_is_right_on_average_and_its_loss_is_exact(precision):
    model = Transformer(3000, d_model=16, num_heads=2, d_ff=8, encoder_layers=1, decoder_layers=1)
    x, labels = torch.randn(50, 16, requires_grad=True), torch.randint(40, (50,), dtype=torch.int32)

    def loss_and_gradients(table):
        loss = table.loss(x, labels, 0, 0.1)
        return [loss, *torch.autograd.grad(loss, [x, model.output_table.weight])]

    sampled, expected = fuse(model, precision, 0.2).output_table, loss_and_gradients(model.output_table)
    draws = [loss_and_gradients(sampled) for _ in range(100)]
    assert draws[0][2].any(1).sum() == 600
    assert_close(draws[0][0], expected[0], rtol=1e-3, atol=0)
    for found, exact in zip(zip(*draws, strict=True), expected, strict=True):
        assert (torch.stack(found).mean(0) - exact).norm() < 0.01 * exact.norm()
