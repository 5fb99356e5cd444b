import copy
import itertools
import math

import pytest
import torch
from torch.testing import assert_close

from padless.torch import (
    Decoder,
    DecoderLayer,
    Encoder,
    EncoderLayer,
    MultiHeadAttention,
    TokenEmbedding,
    Transformer,
    attention_weights,
    scaled_dot_product_attention,
    sinusoidal_positions,
)

TINY = {"d_model": 8, "num_heads": 2, "d_ff": 12, "encoder_layers": 1, "decoder_layers": 1}
SOURCE, TARGET = torch.tensor([[5, 9, 2, 0], [3, 4, 6, 7]]), torch.tensor([[1, 8, 0], [1, 3, 4]])


def test_a_later_token_changes_no_earlier_output():
    x = torch.randn(1, 4, 8)
    changed = torch.cat([x[:, :3], torch.randn(1, 1, 8)], 1)
    earlier = torch.ones(1, 4, 4, dtype=torch.bool).tril()
    attention, encoder, decoder = (
        MultiHeadAttention(8, 2),
        Encoder(2, 8, 2, 12).eval(),
        Decoder(2, 8, 2, 12).eval(),
    )
    for run in decoder, lambda x: attention(x, causal=True), lambda x: encoder(x, mask=earlier):
        assert_close(run(x)[:, :3], run(changed)[:, :3])
        assert not torch.allclose(run(x)[:, 3], run(changed)[:, 3])


def test_true_means_visible_in_every_mask_argument():
    x, mask = torch.randn(1, 4, 8), torch.tensor([[True, False, True, True]])
    own, cross = DecoderLayer(8, 2, 12).attention_weights(x, x, mask, mask)
    encoded = EncoderLayer(8, 2, 12).attention_weights(x, mask)
    for weights in own, cross, encoded, attention_weights(x, x, mask)[:, None]:
        assert torch.equal(weights[0, 0, -1] > 0, mask[0])


def test_a_query_with_nothing_to_attend_to():
    layer, x = EncoderLayer(8, 2, 12), torch.randn(2, 3, 8, requires_grad=True)
    mask = torch.ones(2, 3, 3, dtype=torch.bool)
    mask[1, 2] = False
    weights = layer.attention_weights(x, mask)
    assert not weights[1, :, 2].any()
    assert not scaled_dot_product_attention(x, x, x, mask)[1, 2].any()
    for output in layer(x, mask), weights:
        assert output.isfinite().all()
        gradients = torch.autograd.grad(output.square().sum(), [x, layer.attention.query.weight])
        assert all(gradient.isfinite().all() for gradient in gradients)


def test_one_answer_in_every_mode():
    encoder, x = Encoder(2, 8, 2, 12, dropout=0.0), torch.randn(1, 5, 8)
    mask = torch.tensor([[True, True, True, False, False]])
    training = encoder(x, mask)
    assert_close(encoder.eval()(x, mask), training, atol=1e-5, rtol=0)
    with torch.no_grad():
        assert_close(encoder(x, mask), training, atol=1e-5, rtol=0)


@pytest.mark.parametrize("options", [{}, {"dropout": 0.0, "attention_dropout": 0.5}])
def test_dropout_follows_the_mode_and_the_seed(options):
    encoder, x = Encoder(1, 8, 2, 12, **options), torch.randn(2, 5, 8)
    seeded = []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        seeded.append(encoder(x))
    assert torch.equal(seeded[0], seeded[1])
    assert not torch.equal(seeded[0], seeded[2])
    assert torch.equal(encoder.eval()(x), encoder(x))


@pytest.mark.parametrize("stack", [Encoder, Decoder])
def test_layers_start_with_their_own_weights(stack):
    for first, second in itertools.combinations(stack(3, 8, 2, 12).layers, 2):
        for one, other in zip(first.parameters(), second.parameters(), strict=True):
            assert one.data_ptr() != other.data_ptr()
            assert one.ndim == 1 or not torch.equal(one, other)


def test_sinusoids_of_odd_width_match_the_formula():
    wave = math.sin, math.cos
    expected = [[wave[c % 2](p / 10_000 ** (c // 2 * 2 / 7)) for c in range(7)] for p in range(5)]
    assert_close(sinusoidal_positions(5, 7), torch.tensor(expected))


def test_the_embedding_is_scaled_and_given_positions():
    embedding = TokenEmbedding(10, 16).eval()
    assert_close(embedding(SOURCE), embedding.tokens.weight[SOURCE] * 4 + sinusoidal_positions(4, 16))


def test_rotary_attention_multiplies_by_complex_phases():
    layer, x = MultiHeadAttention(8, 2, rotary=True), torch.randn(1, 6, 8)
    phases = torch.polar(torch.ones(6, 1, 2), torch.arange(6.0)[:, None, None] * torch.tensor([1, 0.01]))
    query, key = (
        torch.view_as_complex(part(x).view(6, 2, 2, 2)) * phases for part in (layer.query, layer.key)
    )
    scores = torch.einsum("qhd,khd->hqk", query, key.conj()).real / 2
    assert_close(layer.attention_weights(x)[0], scores.softmax(-1))


def test_embeddings_are_tied_unless_asked_not_to_be():
    tied, untied = Transformer(10, **TINY), Transformer(10, **TINY, tie_embeddings=False)
    assert set(untied.state_dict()) - set(tied.state_dict()) == {"output_tokens.weight"}
    for model in tied, untied:
        assert model.settings.matrix_weights() == sum(w.numel() for w in model.parameters() if w.ndim == 2)


def test_a_whole_model_gives_its_attention_weights():
    weights = Transformer(10, **TINY).attention_weights(SOURCE, TARGET)
    shapes = {name: [tuple(layer.shape) for layer in layers] for name, layers in weights.items()}
    assert shapes == {"encoder": [(2, 2, 4, 4)], "decoder": [(2, 2, 3, 3)], "cross": [(2, 2, 3, 4)]}
    assert not weights["cross"][0][0, :, :, 3].any()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_masks_in_sixteen_bits(dtype):
    decoder, x = Decoder(2, 8, 2, 12).to(dtype), 30 * torch.randn(2, 4, 8, dtype=dtype)
    mask = torch.tensor([[True] * 4, [True, True, False, False]])
    assert decoder(x, x, mask, mask).isfinite().all()
    own, cross = decoder.attention_weights(x, x, mask, mask)
    assert not own[1].triu(1).any()
    assert not own[1][1, :, :, 2:].any()
    assert not cross[1][1, :, :, 2:].any()


@pytest.mark.parametrize("positions", ["sinusoidal", "learned", "rotary"])
class TestManners:
    @pytest.fixture
    def model(self, positions):
        return Transformer(10, **TINY, positions=positions).eval()

    def test_copies(self, model, positions):
        twin = Transformer(10, **TINY, positions=positions).eval()
        twin.load_state_dict(model.state_dict())
        for other in twin, copy.deepcopy(model):
            assert torch.equal(other(SOURCE, TARGET), model(SOURCE, TARGET))

    def test_dtypes_and_devices(self, model):
        expected = model(SOURCE, TARGET)
        with torch.autocast("cpu"):
            assert_close(model(SOURCE, TARGET).float(), expected, atol=0.1, rtol=0.1)
        for dtype in torch.float64, torch.bfloat16:
            assert_close(model.to(dtype)(SOURCE, TARGET), expected.to(dtype), atol=0.1, rtol=0.1)
        assert model.to("meta")(SOURCE.to("meta"), TARGET.to("meta")).shape == expected.shape

    def test_compiles_as_one_graph(self, model):
        compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
        assert_close(compiled(SOURCE, TARGET), model(SOURCE, TARGET))

    def test_exports_with_dynamic_sizes(self, model):
        sizes = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
        exported = torch.export.export(model, (SOURCE, TARGET), dynamic_shapes=(sizes, sizes)).module()
        source, target = torch.randint(10, (3, 7)), torch.randint(10, (3, 5))
        assert_close(exported(source, target), model(source, target))


@pytest.mark.slow
def test_the_default_compiler_gives_the_same_gradients():
    model = Transformer(10, **TINY, dropout=0.0)
    outputs = [run(SOURCE, TARGET).square().mean() for run in (model, torch.compile(model, fullgraph=True))]
    assert_close(*(torch.autograd.grad(output, list(model.parameters())) for output in outputs))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: MultiHeadAttention(10, 3), "d_model=10 into num_heads=3"),
        (lambda: MultiHeadAttention(6, 2, rotary=True), "even width, not 3"),
        (lambda: Encoder(0, 8, 2, 12), "num_layers .* not 0"),
        (lambda: Encoder(1, 8, 2, 12, dropout=1.0), "dropout .* not 1.0"),
        (lambda: Encoder(1, 8, 2, 12, activation="tanh"), "relu, gelu, silu, not 'tanh'"),
        (lambda: Encoder(1, 8, 2, 12)(torch.zeros(1, 3, 6)), r"width 8, got shape \(1, 3, 6\)"),
        (lambda: Encoder(1, 8, 2, 12)(torch.zeros(3, 8)), r"\(batch, length, width\), got \(3, 8\)"),
        (lambda: Encoder(1, 8, 2, 12)(torch.zeros(1, 3, 8), torch.ones(1, 3)), "boolean.*float32"),
        (lambda: Encoder(1, 8, 2, 12)(torch.zeros(2, 3, 8), torch.ones(3, 3).bool()), r"not \(3, 3\)"),
        (lambda: Decoder(1, 8, 2, 12, cross_attention=False)(*torch.zeros(2, 1, 3, 8)), "takes no memory"),
        (lambda: TokenEmbedding(9, 8, positions="learned")(torch.ones(1, 513).long()), "513 tokens.* is 512"),
    ],
)
def test_mistakes_are_named_with_their_values(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
