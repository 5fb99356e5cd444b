"""Packed and cached runs against the padded one."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

from padless.model import wiring
from padless.model.layouts import PackedLayout
from padless.model.packing import Packed
from padless.torch import Decoder, Transformer

POSITIONS = ["sinusoidal", "learned", "rotary", "none"]
SIZE = {"d_model": 16, "num_heads": 2, "d_ff": 24, "encoder_layers": 2, "decoder_layers": 2, "dropout": 0.0}
SENTENCE = st.lists(st.integers(1, 19), min_size=1, max_size=9)


@given(
    st.lists(st.tuples(SENTENCE, SENTENCE), min_size=1, max_size=4), st.sampled_from(POSITIONS), st.booleans()
)
def test_packed_equals_padded(pairs, positions, norm_first):
    model = Transformer(20, **SIZE, positions=positions, norm_first=norm_first)
    sides = list(zip(*pairs, strict=True))
    padded = [pad_sequence([torch.tensor(ids) for ids in side], batch_first=True) for side in sides]
    expected = model(*padded)[padded[1] != 0]

    source, target = (Packed.of(side).filled(8, 0) for side in sides)
    tensor = torch.from_numpy
    memory = wiring.encode(model, tensor(source.ids), source.layout, tensor(source.positions))
    own, cross = target.layout, PackedLayout(target.offsets, source.offsets)
    decoded = wiring.decode(model, tensor(target.ids), memory, own, cross, tensor(target.positions))
    found = model.embedding.tokens.scores(decoded[: len(expected)])

    assert_close(found, expected, atol=1e-5, rtol=1e-5)
    gradients = [torch.autograd.grad(y.square().mean(), list(model.parameters())) for y in (found, expected)]
    assert_close(*gradients, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("positions", POSITIONS)
@torch.no_grad()
def test_cached_steps_equal_one_pass_also_after_beams_are_reordered(positions, norm_first):
    model = Transformer(20, **SIZE, positions=positions, norm_first=norm_first)
    source = torch.tensor([[4, 5, 6, 7], [8, 9, 0, 0], [3, 0, 0, 0]])
    target = torch.zeros(3, 0, dtype=torch.long)
    cache = model.new_cache(source)
    for length in range(12):
        if length % 3 == 2:
            rows = torch.randint(len(source), (length,))
            cache.select(rows)
            source, target = source[rows], target[rows]
        target = torch.cat([target, torch.randint(1, 20, (len(source), 1))], 1)
        assert_close(model.step(target[:, -1], cache), model(source, target)[:, -1], atol=1e-4, rtol=0)


@torch.no_grad()
def test_a_decoder_alone_steps_far_enough_for_its_cache_to_grow():
    decoder, x = Decoder(2, 16, 2, 24, rotary=True, cross_attention=False).eval(), torch.randn(5, 70, 16)
    cache = decoder.new_cache()
    steps = torch.stack([decoder.step(newest, cache) for newest in x.unbind(1)], 1)
    assert_close(steps, decoder(x), atol=1e-4, rtol=0)
