"""The GPU's path: on a GPU if there is one, and otherwise as much of it as a CPU can stand in for."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torchgen
import yaml
from torch._dynamo import lookup_backend
from torch._dynamo.backends.common import aot_autograd
from torch.nn import functional as F
from torch.nn.attention import varlen
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import padless
from padless.model import wiring
from padless.model.packing import Packed
from padless.runtime.beam_search import BeamSearch, Search
from padless.runtime.decoding import Decoding, Request
from padless.runtime.machine import Machine
from padless.runtime.runner import Runner
from padless.runtime.torch_runners import on_accelerator, plain
from padless.tasks.translate import streams
from padless.tasks.translate.examples import Pairs
from padless.torch import TextEncoder, Transformer
from padless.torch.fast import packed_attention
from padless.torch.saving import to_checkpoint
from padless.torch.stand_ins import gpu
from padless.training.recipe import Recipe, Schedule
from padless.training.state import TrainerState
from padless.training.team import Team
from padless.training.trainer import Job, Trainer, TrainerSettings

RECIPE = Recipe(batch_tokens=50, learning_rate=0.01, weight_decay=0.1)
SIZE = {"d_model": 16, "num_heads": 2, "d_ff": 24, "encoder_layers": 2, "decoder_layers": 2, "dropout": 0.0}
needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def random_arrays(count):
    chance, arrays = np.random.default_rng(0), {"special": np.array([0, 1]), "halves": np.zeros(0)}
    for side in "source", "target":
        lengths = chance.integers(2, 12, count)
        arrays |= {f"{side}_ids": chance.integers(2, 20, lengths.sum(), np.int32), f"{side}_lengths": lengths}
    return arrays


def loss_and_gradients(model, twin, chosen, device="cpu"):
    loss, _ = Pairs(random_arrays(30), RECIPE).loss(Runner(*plain(twin, device)), chosen, None)
    return loss, torch.autograd.grad(loss, list(model.parameters()))


pytestmark = pytest.mark.filterwarnings("error:torch.compile failed")


@pytest.fixture
def graphs(monkeypatch):
    """Compiles at once, on any device, and refuses a break in a graph."""
    made = []

    def backend(graph, inputs):
        made.append(lookup_backend("aot_eager")(graph, inputs))  # which traces the backward pass too
        return made[-1]

    torch.compiler.reset()
    gpu._compile.cache_clear()
    monkeypatch.setattr(gpu, "can_compile", lambda device: True)
    monkeypatch.setattr(gpu, "SECONDS_BEFORE_COMPILING", 0)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    yield made
    gpu._compile.cache_clear()


def test_flash_attention_is_given_what_its_documentation_asks_for(monkeypatch):
    def by_the_book(query, key, value, cu_seq_q, cu_seq_k, max_q, max_k, *, window_size):
        assert cu_seq_q.dtype == cu_seq_k.dtype == torch.int32
        assert (cu_seq_q[-1], cu_seq_k[-1]) == (len(query), len(key))
        assert (cu_seq_q.diff().max(), cu_seq_k.diff().max()) == (max_q, max_k)
        cuts = cu_seq_q[1:-1].tolist(), cu_seq_k[1:-1].tolist(), cu_seq_k[1:-1].tolist()
        each = (
            x.transpose(0, 1).tensor_split(at, 1) for x, at in zip((query, key, value), cuts, strict=True)
        )
        causal = {(-1, 0): True, (-1, -1): False}[window_size]
        mixed = [F.scaled_dot_product_attention(*one, is_causal=causal) for one in zip(*each, strict=True)]
        calls.append(causal)
        return torch.cat(mixed, 1).transpose(0, 1)

    model, calls = Transformer(20, **SIZE, positions="rotary"), []
    expected = loss_and_gradients(model, model, np.arange(5))
    monkeypatch.setattr(packed_attention, "has_flash", lambda x: True)
    monkeypatch.setattr(varlen, "varlen_attn", by_the_book)
    assert_close(loss_and_gradients(model, model, np.arange(5)), expected, atol=1e-4, rtol=1e-4)
    assert calls == [False, False, True, False, True, False]


def test_a_training_step_reads_nothing_back_from_the_device(monkeypatch):
    """A tensor on the meta device has no values, so any look at one fails."""
    monkeypatch.setattr(packed_attention, "has_flash", lambda x: True)
    monkeypatch.setattr("padless.training.optimiser.adamw", lambda *_, **__: None)  # it has no meta kernel
    plan = TrainerSettings(
        examples="padless.tasks.translate.examples:Pairs",
        recipe=RECIPE,
        machine=Machine("meta", "float32", 1),
        state=TrainerState(schedule=Schedule(False)),
        steps=100,
        deadline=None,
        tokens_at_once=40,
        out=None,
        save_minutes=3,
    )
    start, arrays = to_checkpoint(Transformer(20, **SIZE, positions="rotary")), random_arrays(30)
    trainer = Trainer(Job(plan, start, arrays, arrays), Team())
    trainer.state.step = 31
    trainer.step(np.arange(9), lambda: False)
    with pytest.raises(RuntimeError, match="meta"):  # the reading that is due now and then
        trainer.step(np.arange(9), lambda: False)


@pytest.mark.slow
def test_all_layers_of_a_kind_and_all_batches_share_one_graph(graphs, monkeypatch):
    monkeypatch.setattr(packed_attention, "has_flash", lambda x: True)
    model = Transformer(20, **SIZE).to("meta")
    twin, pairs = gpu.compiled(model, "meta"), Pairs(random_arrays(30), RECIPE)
    for chosen in np.arange(5), np.arange(5, 16), np.arange(17, 30):
        pairs.loss(Runner(*plain(twin, "meta")), chosen, None)[0].backward()
    assert len(graphs) == 3


@pytest.mark.slow
@torch.no_grad()
def test_compiled_decoding_steps_are_the_plain_ones(graphs):
    model, found = Transformer(20, **SIZE, positions="rotary").eval(), []
    for twin in model, gpu.compiled(model, "cpu"):
        decoding, finished = (
            Decoding(Runner(*plain(twin)), BeamSearch(Search(1, 2, (0, 1), shortest=9), 20)),
            {},
        )
        decoding.add(
            [Request(n, source, [1], 9) for n, source in enumerate([[4, 5, 6], [7, 8], [9, 3, 4, 5]])]
        )
        while decoding.rows:
            finished.update(decoding.step())
        found.append({key: hypotheses[0].ids for key, hypotheses in finished.items()})
    assert found[0] == found[1]
    assert 3 <= len(graphs) <= 6


@pytest.mark.slow
@pytest.mark.filterwarnings("default:torch.compile failed")
def test_a_backward_graph_that_fails_to_compile_falls_back(graphs, monkeypatch):
    def fail(graph, inputs):
        raise RuntimeError("no such kernel")

    backend = aot_autograd(fw_compiler=lambda graph, _: graph.forward, bw_compiler=fail)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    model = Transformer(20, **SIZE)
    with pytest.warns(padless.PadlessWarning, match="compile failed"):
        found = loss_and_gradients(model, gpu.compiled(model, "cpu"), np.arange(5))
    assert_close(found, loss_and_gradients(model, model, np.arange(5)))


class Operators(TorchDispatchMode):
    """Notes each operator that runs, with the tensors that it gives."""

    def __init__(self):
        super().__init__()
        self.results = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        self.results += [(operator, one) for one in tree_leaves(result) if isinstance(one, torch.Tensor)]
        return result


def encode(runner, lengths):
    ids = Packed.of([[3] * length for length in lengths])
    with Operators() as operators, runner.running():
        wiring.text_encoder(runner.model, runner.put(ids.ids), ids.layout, runner.put(ids.positions))
    return operators.results


def text_encoder(**options):
    return TextEncoder(20, d_model=16, num_heads=2, d_ff=24, encoder_layers=1, **options).eval()


def test_without_flash_attention_memory_follows_the_real_tokens():
    runner = Runner(*plain(text_encoder().to("meta"), "meta"))
    alone, in_company = (max(x.numel() for _, x in encode(runner, n)) for n in ([512], [512] + [9] * 999))
    assert in_company <= alone


def test_in_bfloat16_only_the_products_are_narrow():
    saved, machine = to_checkpoint(text_encoder(norm_first=True)), Machine("cpu", "bfloat16", 1)
    types = {}
    for operator, x in encode(Runner(*on_accelerator(saved, "the model", machine)), [5, 3]):
        types.setdefault(operator.overloadpacket.__name__, set()).add(x.dtype)
    assert types["addmm"] == {torch.bfloat16}
    assert types["native_layer_norm"] == types["scatter_reduce"] == {torch.float32}


def test_decoding_on_a_gpu_leaves_out_cudnns_attention_and_names_a_lack_of_memory(monkeypatch):
    monkeypatch.setattr(Transformer, "to", lambda self, device: self)
    saved = to_checkpoint(Transformer(20, **SIZE))
    running = on_accelerator(saved, "the model", Machine("cuda", "float32", 1)).running
    with running():
        assert torch.backends.cuda.flash_sdp_enabled()
        assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()
    with pytest.raises(padless.PadlessError, match="out of memory"), running():
        raise torch.OutOfMemoryError


def test_the_cache_is_bounded_by_tokens_and_not_by_rows(trained, phrasebook, monkeypatch):
    lines = list(phrasebook)[:60]
    expected, most_rows, add = padless.load(trained).translate(lines, beam=1), [], Decoding.add
    monkeypatch.setattr(Decoding, "add", lambda self, new: (add(self, new), most_rows.append(self.rows)))
    monkeypatch.setattr(streams, "CACHE_BYTES", 2**17)
    assert padless.load(trained).translate(lines, beam=1) == expected
    assert 1 <= max(most_rows) < 20


@pytest.mark.slow
@pytest.mark.parametrize("pooling", ["mean", "max", "first"])
def test_every_operator_has_a_kernel_for_apples_gpus(pooling):
    """Judged by PyTorch's own table of its operators."""
    table = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = {one["func"].partition("(")[0]: one for one in yaml.load(table.read_text(), yaml.CSafeLoader)}
    runner = Runner(*plain(text_encoder(pooling=pooling, unit_length=True).to("meta"), "meta"))
    for name in {operator.name().removeprefix("aten::") for operator, _ in encode(runner, [5, 3, 90])}:
        entry = entries[entries[name].get("structured_delegate", name)]
        back_ends = " ".join([*entry.get("dispatch", ["Composite"]), *entries[name].get("dispatch", [])])
        assert "MPS" in back_ends or "Composite" in back_ends, name


@needs_a_gpu
def test_a_gpus_loss_and_gradients_are_the_cpus(monkeypatch):
    monkeypatch.setattr(gpu, "SECONDS_BEFORE_COMPILING", 0)
    model = Transformer(20, **SIZE, positions="rotary")
    expected = loss_and_gradients(model, model, np.arange(9))
    with torch.autocast("cuda", torch.bfloat16):
        found = loss_and_gradients(model, gpu.compiled(model.cuda(), "cuda"), np.arange(9), "cuda")
    assert_close(found, expected, atol=0.5, rtol=0.1, check_device=False)


@needs_a_gpu
def test_a_translator_learns_and_translates_on_a_gpu(phrasebook):
    options = {"steps": 300, "batch_tokens": 256, "dropout": 0.0, "device": "cuda", "progress": False}
    translator = padless.Translator.train(list(phrasebook), list(phrasebook.values()), **options)
    assert translator.translate("A dog runs.") == "Ein Hund rennt."
