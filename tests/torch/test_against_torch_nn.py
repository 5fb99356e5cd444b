"""PyTorch's own layers judge ours."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from padless.torch import Decoder, Encoder, FeedForward, MultiHeadAttention

THEIR_NAMES = {
    "cross_attention.": "multihead_attn.",
    "attention.": "self_attn.",
    "out.": "out_proj.",
    "feed_forward.expand": "linear1",
    "feed_forward.contract": "linear2",
    "cross_attention_norm": "norm2",
    "attention_norm": "norm1",
    "final_norm": "norm",
}


def as_theirs(tensors, last_norm="norm2"):
    """Our named weights or gradients under torch.nn's names."""
    theirs = {}
    for name, tensor in tensors.items():
        if "key." in name or "value." in name:
            continue
        if "query." in name:
            tensor = torch.cat([tensors[name.replace("query", part)] for part in ("query", "key", "value")])
            name = name.replace("query.", "in_proj_")
        for ours, their in (THEIR_NAMES | {"feed_forward_norm": last_norm}).items():
            name = name.replace(ours, their)
        theirs[name] = tensor
    return theirs


def copy_weights(ours, theirs, **names):
    for weight in ours.parameters():
        weight.data += 0.05 * torch.randn_like(weight)  # so that biases and norms count too
    theirs.load_state_dict(as_theirs(ours.state_dict(), **names))


def assert_same(ours, theirs, our_output, their_output, inputs, **names):
    assert_close(our_output, their_output, atol=1e-5, rtol=1e-5)
    direction = torch.randn_like(our_output)
    found = []
    for model, output in (ours, our_output), (theirs, their_output):
        weights = dict(model.named_parameters())
        gradients = torch.autograd.grad((output * direction).sum(), [*inputs, *weights.values()])
        found.append((gradients[: len(inputs)], dict(zip(weights, gradients[len(inputs) :], strict=True))))
    assert_close((found[0][0], as_theirs(found[0][1], **names)), found[1], atol=1e-5, rtol=1e-5)


def padding_mask(*lengths):
    return torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]


@given(
    heads=st.integers(1, 4), head_width=st.integers(1, 6), queries=st.integers(1, 7), keys=st.integers(1, 7)
)
def test_attention_with_separate_inputs_and_any_mask(heads, head_width, queries, keys):
    width = heads * head_width
    ours, theirs = MultiHeadAttention(width, heads), nn.MultiheadAttention(width, heads, batch_first=True)
    copy_weights(ours, theirs)
    inputs = [torch.randn(2, length, width, requires_grad=True) for length in (queries, keys, keys)]
    mask = torch.rand(2, queries, keys) < 0.6
    mask[..., 0] = True
    expected, weights = theirs(
        *inputs, attn_mask=~mask.repeat_interleave(heads, 0), average_attn_weights=False
    )
    assert_close(ours.attention_weights(*inputs[:2], mask=mask), weights)
    assert_same(ours, theirs, ours(*inputs, mask=mask), expected, inputs)


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("activation", ["relu", "gelu", "silu"])
class TestStacks:
    def their_layer(self, kind, norm_first, activation):
        return kind(16, 4, 24, 0.0, getattr(F, activation), batch_first=True, norm_first=norm_first)

    def test_encoder(self, norm_first, activation):
        ours = Encoder(2, 16, 4, 24, dropout=0.0, norm_first=norm_first, activation=activation)
        layer = self.their_layer(nn.TransformerEncoderLayer, norm_first, activation)
        theirs = nn.TransformerEncoder(layer, 2, nn.LayerNorm(16) if norm_first else None, False)
        copy_weights(ours, theirs)
        x, mask = torch.randn(2, 5, 16, requires_grad=True), padding_mask(5, 3)
        assert_same(ours, theirs, ours(x, mask=mask), theirs(x, None, ~mask) * mask[..., None], [x])

    def test_decoder(self, norm_first, activation):
        ours = Decoder(2, 16, 4, 24, dropout=0.0, norm_first=norm_first, activation=activation)
        layer = self.their_layer(nn.TransformerDecoderLayer, norm_first, activation)
        theirs = nn.TransformerDecoder(layer, 2, nn.LayerNorm(16) if norm_first else None)
        copy_weights(ours, theirs, last_norm="norm3")
        x, memory = torch.randn(2, 4, 16, requires_grad=True), torch.randn(2, 6, 16, requires_grad=True)
        target_mask, memory_mask = padding_mask(2, 4), padding_mask(6, 3)
        later = torch.ones(4, 4, dtype=torch.bool).triu(1)
        expected = theirs(x, memory, later, None, ~target_mask, ~memory_mask) * target_mask[..., None]
        found = ours(x, memory, target_mask=target_mask, memory_mask=memory_mask)
        assert_same(ours, theirs, found, expected, [x, memory], last_norm="norm3")


def test_a_decoder_with_no_encoder_is_a_causal_encoder():
    ours = Decoder(2, 16, 4, 24, dropout=0.0, cross_attention=False)
    theirs = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 4, 24, 0.0, batch_first=True), 2)
    copy_weights(ours, theirs)
    x = torch.randn(2, 5, 16, requires_grad=True)
    assert_same(ours, theirs, ours(x), theirs(x, torch.ones(5, 5, dtype=torch.bool).triu(1)), [x])


def test_gated_feed_forward_is_swiglu():
    layer, x = FeedForward(6, 10, activation="silu", gated=True), torch.randn(3, 6)
    hidden = F.silu(x @ layer.expand.weight.T) * (x @ layer.gate.weight.T)
    assert_close(layer(x), hidden @ layer.contract.weight.T)
