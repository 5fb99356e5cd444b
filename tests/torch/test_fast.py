"""The bare layers' faster ways against the plain ones."""

from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close

from padless.model import wiring
from padless.torch import (
    Decoder,
    Encoder,
    FeedForward,
    attention_weights,
    fast,
    scaled_dot_product_attention,
)
from padless.torch.fast import packed_attention, unpadding


@pytest.fixture
def onednn(monkeypatch):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this PyTorch has no oneDNN")
    monkeypatch.setattr(fast.onednn, "ONEDNN_IS_FASTER", True)
    monkeypatch.setattr(fast.onednn, "SMALLEST_PRODUCT", 1)


def assert_same_with_gradients(found, expected, inputs):
    assert_close(found, expected, atol=2e-5, rtol=1e-4)
    direction = torch.randn_like(found)
    gradients = [torch.autograd.grad(y, inputs, direction, materialize_grads=True) for y in (found, expected)]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", [(5,), (7, 5), (2, 3, 5), (2, 1, 3, 5)])
@pytest.mark.parametrize("strided", [False, True])
def test_a_product_and_its_first_and_second_gradients(onednn, shape, strided):
    inputs = [
        torch.randn(*size[:-1], size[-1] * (1 + strided), requires_grad=True)
        for size in (shape, (6, 5), (6,))
    ]
    x, weight, bias = (one[..., :: 1 + strided] for one in inputs)
    penalties = []
    for product in fast.linear, F.linear:
        y = product(x, weight, bias).tanh_()
        penalties.append(y.sum() + torch.autograd.grad(y.sum(), x, create_graph=True)[0].square().sum())
    assert_same_with_gradients(*penalties, inputs)


def test_pytorchs_transforms_still_work(onednn):
    encoder, x = Encoder(1, 8, 2, 12, dropout=0.0), torch.randn(3, 4, 8)
    mask = torch.arange(4) < torch.tensor([[4], [1], [2]])
    expected = encoder(x, mask)
    assert_close(torch.vmap(lambda x, mask: encoder(x[None], mask[None])[0])(x, mask), expected)
    assert_close(torch.export.export(encoder, (x + 1, ~mask)).module()(x, mask), expected)
    with torch.autocast("cpu"):
        assert encoder.layers[0].feed_forward(x).dtype == torch.bfloat16


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_is_unbiased_independent_and_follows_the_seed(rate):
    ones = torch.ones(1001, 203)
    torch.manual_seed(1)
    first = fast.add_dropped(0 * ones, ones, rate)
    assert_close(first.unique(), torch.tensor([0, 1 / (1 - rate)]), atol=1e-4, rtol=0)
    assert abs((first == 0).float().mean() - rate) < 0.005
    assert abs(torch.corrcoef(torch.stack([first.flatten()[1:], first.flatten()[:-1]]))[0, 1]) < 0.01
    torch.manual_seed(1)
    assert torch.equal(fast.add_dropped(0 * ones, ones, rate), first)


@given(arrays(bool, (3, 5)), arrays(bool, (3, 4)), st.booleans(), st.booleans(), st.booleans())
def test_skipping_padding_changes_no_real_output_or_gradient(real, seen, rotary, one_by_one, is_prefix):
    real, seen = torch.tensor(real), torch.tensor(seen)
    real = real.sort(descending=True).values if is_prefix else real
    x, memory = torch.randn(3, 5, 8, requires_grad=True), torch.randn(3, 4, 8, requires_grad=True)
    encoder, decoder = (kind(2, 8, 2, 12, dropout=0.0, rotary=rotary) for kind in (Encoder, Decoder))
    square = real[:, None].expand(3, 5, 5)  # which marks no padding
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(unpadding, "LEAST_SAVED", 0)
        patch.setattr(packed_attention, "WORK_WORTH_A_CALL", 0 if one_by_one else 10**9)
        found = encoder(x, real), decoder(x, memory, real, seen), decoder(x, None, real)
    expected = (
        encoder(x, square),
        decoder(x, memory, square, seen[:, None].expand(3, 5, 4)),
        decoder(x, None, square),
    )
    for one, other in zip(found, expected, strict=True):
        inputs = [x, memory, *encoder.parameters(), *decoder.parameters()]
        assert_same_with_gradients(one, other * real[..., None], inputs)


def test_padding_reaches_no_linear_layer_unless_a_hook_is_watching(monkeypatch):
    encoder, shapes = Encoder(1, 128, 2, 8), set()
    inputs = torch.randn(4, 50, 128), torch.arange(50) < torch.tensor([[50], [4], [5], [5]])
    monkeypatch.setattr(fast, "linear", lambda x, *rest: shapes.add(x.shape[:-1]) or F.linear(x, *rest))
    encoder(*inputs)
    assert shapes == {(64,)}
    encoder.layers[0].register_forward_hook(lambda *_: None)
    encoder(*inputs)
    assert shapes == {(64,), (4, 50)}


@pytest.mark.parametrize("length", [4, 550])
@pytest.mark.parametrize("is_padded", [False, True])
def test_hooks_replaced_parts_and_the_wiring_run_at_every_size(length, is_padded):
    encoder, x = Encoder(1, 64, 2, 8).eval(), torch.randn(2, length, 64)
    mask = torch.arange(length) < torch.tensor([[length], [2]]) if is_padded else None
    query, shapes = encoder.layers[0].attention.query, []
    with mock.patch.object(wiring, "attention", wraps=wiring.attention) as attention:
        expected = encoder(x, mask)
    assert attention.call_count == 1

    def hook(part, inputs, output):
        if part is query:
            shapes.append(output.shape)

    for register in torch.nn.modules.module.register_module_forward_hook, query.register_forward_hook:
        with register(hook):
            assert_close(encoder(x, mask), expected)
    query.forward = lambda x, usual=query.forward: shapes.append(x.shape) or usual(x)
    assert_close(encoder(x, mask), expected)
    assert shapes == [x.shape] * 3


def test_parts_and_weights_can_be_swapped_pruned_and_parametrised():
    layer, x = FeedForward(4, 6), torch.randn(3, 4)
    zeros = {name: torch.zeros_like(weight) for name, weight in layer.named_parameters()}
    assert not torch.func.functional_call(layer, zeros, x).any()
    before = layer(x)
    parametrizations.weight_norm(layer.expand)
    assert_close(layer(x), before)
    prune.l1_unstructured(layer.contract, "weight", 1.0)
    assert not layer(x).any()
    layer.contract = torch.nn.Identity()
    assert layer(x).shape == (3, 6)
    del layer.contract
    assert not hasattr(layer, "contract")


def test_long_causal_attention_with_hidden_keys_is_the_textbooks():
    query, key, value = inputs = [torch.randn(2, 2, 600, 4, requires_grad=True) for _ in range(3)]
    mask = (torch.rand(2, 600) < 0.7) & (torch.arange(600) > 2)
    expected = attention_weights(query, key, mask, causal=True) @ value
    assert_same_with_gradients(scaled_dot_product_attention(*inputs, mask, causal=True), expected, inputs)


@pytest.mark.parametrize("stack", [True, False])
def test_no_allocation_grows_with_the_square_of_a_long_input(stack):
    decoder, x = Decoder(1, 16, 2, 16), torch.randn(1, 4096, 16)
    mask = torch.arange(4096)[None] < 4000
    with torch.profiler.profile(profile_memory=True) as profile:
        (decoder if stack else decoder.layers[0])(x, x, mask, mask).sum().backward()
    assert 4096 * 16 * 4 <= max(event.self_cpu_memory_usage for event in profile.events()) < 4096**2 / 2
