"""Shared key heads, windows, scales and biases in the attention kernels, against PyTorch's attention."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch.nn import functional as F

from padless.kernels import attention, cached_attention
from padless.model.attention import AttentionDescription

WIDTH, FARTHEST = 6, 5
DESCRIPTIONS = st.builds(
    AttentionDescription,
    num_heads=st.just(4),
    head_width=st.just(WIDTH),
    key_heads=st.sampled_from([1, 2, 4]),
    scale=st.sampled_from([None, 1.0]),
    window=st.sampled_from([None, 0, 3, 20]),
)


def inputs(description, length):
    torch.manual_seed(length)
    heads = description.num_heads, description.key_heads, description.key_heads
    return [torch.randn(length, count * WIDTH, requires_grad=True) for count in heads]


def textbook(description, query, key, value, causal, biases):
    distances = torch.arange(len(query))[:, None] - torch.arange(len(key))
    reach = len(key) if description.window is None else description.window
    is_hidden = (distances > reach) | (distances < (0 if causal else -reach))
    added = biases[:, distances.clamp(-FARTHEST, FARTHEST) + FARTHEST].masked_fill(is_hidden, -torch.inf)
    heads = (x.unflatten(1, (-1, WIDTH)).transpose(0, 1) for x in (query, key, value))
    mixed = F.scaled_dot_product_attention(*heads, added, scale=description.scale, enable_gqa=True)
    return mixed.transpose(0, 1).flatten(1)


@given(DESCRIPTIONS, st.integers(1, 60), st.booleans())
def test_forwards_packed_and_cached(description, length, causal):
    tensors, biases = inputs(description, length), torch.randn(4, 2 * FARTHEST + 1)
    expected = textbook(description, *tensors, causal, biases).detach().numpy()
    query, key, value = (x.detach().numpy() for x in tensors)
    rules, offsets = attention.Rules.of(description, causal), np.array([0, length])
    table, out = np.pad(biases.numpy(), ((0, 0), (16, 16)), "edge"), np.empty_like(query)
    for part in range(3):
        attention.attend(query, key, value, offsets, offsets, *rules, table, out, part, 3)
    assert_allclose(out, expected, atol=1e-5)
    if causal:
        stores, cells = np.hstack([key, value])[None], np.tile(np.arange(length, dtype=np.int32), (length, 1))
        cache, out = (stores, 0, cells, np.arange(1, length + 1)), np.empty_like(query)
        for part in range(3):
            cached_attention.attention_for(WIDTH)(
                query, *cache, rules.scale, rules.behind, table, out, part, 3
            )
        assert_allclose(out, expected, atol=1e-5)


@given(DESCRIPTIONS, st.integers(1, 60), st.booleans())
def test_backwards(description, length, causal):
    tensors = inputs(description, length)
    mixed = textbook(description, *tensors, causal, torch.zeros(4, 2 * FARTHEST + 1))
    grad, offsets = torch.randn_like(mixed), np.array([0, length])
    arrays = [x.detach().numpy() for x in tensors]
    found, rules = tuple(map(np.empty_like, arrays)), attention.Rules.of(description, causal)
    attention.attend_backward(*arrays, offsets, offsets, rules, grad.numpy(), found)
    for one, expected in zip(found, torch.autograd.grad(mixed, tensors, grad), strict=True):
        assert_allclose(one, expected, atol=1e-4)
