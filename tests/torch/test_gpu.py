"""The GPU's path: on a GPU if there is one, and otherwise as much of it as a CPU can stand in for."""

from functools import partial

import numpy as np
import pytest
import torch
from torch._dynamo import lookup_backend
from torch.nn import functional as F
from torch.nn.attention import varlen
from torch.testing import assert_close

import padless
from padless.core.packing import Packed
from padless.tasks.translate.examples import Pairs
from padless.tasks.translate.search import Stepper
from padless.torch import Transformer, attend, gpu
from padless.torch.machine import Machine
from padless.torch.running import Runner
from padless.torch.saving import to_checkpoint
from padless.training.parallel.team import Team
from padless.training.recipe import Recipe, Schedule
from padless.training.state import TrainerState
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
    loss, _ = Pairs(random_arrays(30), RECIPE).loss(Runner.plain(twin, device), chosen, None)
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
    monkeypatch.setattr(attend, "has_flash", lambda x: True)
    monkeypatch.setattr(varlen, "varlen_attn", by_the_book)
    assert_close(loss_and_gradients(model, model, np.arange(5)), expected, atol=1e-4, rtol=1e-4)
    assert calls == [False, False, True, False, True, False]


def test_a_training_step_reads_nothing_back_from_the_device(monkeypatch):
    """A tensor on the meta device has no values, so any look at one fails."""
    monkeypatch.setattr(attend, "has_flash", lambda x: True)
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
    monkeypatch.setattr(attend, "has_flash", lambda x: True)
    model = Transformer(20, **SIZE).to("meta")
    twin, pairs = gpu.compiled(model, "meta"), Pairs(random_arrays(30), RECIPE)
    for chosen in np.arange(5), np.arange(5, 16), np.arange(17, 30):
        pairs.loss(Runner.plain(twin, "meta"), chosen, None)[0].backward()
    assert len(graphs) == 3


@pytest.mark.slow
@torch.no_grad()
def test_compiled_decoding_steps_are_the_plain_ones(graphs):
    model, found = Transformer(20, **SIZE, positions="rotary").eval(), []
    for twin in model, gpu.compiled(model, "cpu"):
        stepper, steps = Stepper(Runner.plain(twin, "cpu")), []
        stepper.join(Packed.of([[4, 5, 6], [7, 8], [9, 3, 4, 5]]))
        for number in range(9):
            stepper.select(np.arange(3 + number) % 3)
            steps.append(stepper.best(np.full(3 + number, 2 + number), 3, np.array([0, 1])))
        found.append(steps)
    assert_close(*found)
    assert 3 <= len(graphs) <= 6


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
