import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from padless.runtime.beam_search import BeamSearch, Search
from padless.runtime.decoding import Decoding, Request
from padless.runtime.machine import Machine
from padless.runtime.runner import Runner
from padless.runtime.torch_runners import plain
from padless.torch import Transformer
from padless.torch.saving import to_checkpoint

START, END = 1, 2
SEARCH = Search(START, END, banned=(0, START))
EXHAUSTIVE = replace(SEARCH, beam=200, margin=math.inf, lookahead=math.inf)


def toy(seed, words, **options):
    torch.manual_seed(seed)
    size = {"d_model": 16, "num_heads": 2, "d_ff": 16, "encoder_layers": 1, "decoder_layers": 2}
    return Transformer(words, **size, tie_embeddings=False, **options).eval().requires_grad_(False)


def fast(model, precision="float32"):
    return Runner.of(to_checkpoint(model), "the model", Machine("cpu", precision, 1))


def in_torch(model):
    return Runner(*plain(model))


def run(runner, sources, search, longest, prompts=None):
    """A request joins at each step, while there are rows to spare."""
    prompts = prompts or [search.prompt] * len(sources)
    waiting = [Request(key, source, prompts[key], longest) for key, source in enumerate(sources)]
    decoding, found = Decoding(runner, BeamSearch(search, runner.model.settings.vocab_size)), {}
    while waiting or decoding.rows:
        if waiting and decoding.rows < search.rows:
            decoding.add([waiting.pop() for _ in waiting[:2]])
        found.update(decoding.step())
    return [found[key] for key in range(len(sources))]


@pytest.mark.parametrize("make_runner", [fast, in_torch])
@given(st.integers(0, 99), st.sampled_from([0.0, 0.6, 1.0, 2.0]))
def test_a_wide_beam_equals_brute_force(make_runner, seed, penalty):
    model, source = toy(seed, 6), [3, 5, 4, END]
    scored = []
    for length in range(1, 5):
        outputs = torch.tensor([[START, *ids, END] for ids in itertools.product([3, 4, 5], repeat=length)])
        chances = model(torch.tensor([source] * len(outputs)), outputs[:, :-1]).log_softmax(-1)
        scores = chances.gather(2, outputs[:, 1:, None]).sum((1, 2)) / (length + 1) ** penalty
        scored += zip(scores.tolist(), outputs[:, 1:-1].tolist(), strict=True)
    best = run(make_runner(model), [source], replace(EXHAUSTIVE, length_penalty=penalty), 4)[0][0]
    assert (best.score, best.ids) == (pytest.approx(max(scored)[0], abs=1e-5), max(scored)[1])


@given(st.integers(0, 99), st.sampled_from(["sinusoidal", "learned", "rotary"]), st.booleans(), st.booleans())
def test_a_beam_of_one_is_greedy(seed, positions, norm_first, gated):
    model, source, ids = (
        toy(seed, 9, positions=positions, norm_first=norm_first, gated=gated),
        [3, 8, END],
        [START],
    )
    while len(ids) < 14 and ids[-1] != END:
        logits = model(torch.tensor([source]), torch.tensor([ids]))[0, -1]
        first_allowed = END + (len(ids) == 1)
        ids.append(int(logits[first_allowed:].argmax()) + first_allowed)
    (found,) = run(fast(model), [source], replace(SEARCH, beam=1), 12)[0]
    assert (found.ids, found.is_cut) == (ids[1:-1], ids[-1] != END)


@pytest.mark.parametrize("make_runner", [fast, in_torch])
@given(st.integers(0, 99), st.sampled_from(["sinusoidal", "learned", "rotary"]))
def test_a_prompt_read_in_one_pass_goes_on_as_if_it_had_been_written(make_runner, seed, positions):
    runner, greedy = make_runner(toy(seed, 30, positions=positions)), replace(SEARCH, beam=1, shortest=9)
    sources = [[3, 8, END], [9, END], [4, 5, 6, 7, END]]
    written = [found[0].ids for found in run(runner, sources, greedy, 9)]
    prompts = [[START, *ids[:count]] for ids, count in zip(written, (5, 0, 2), strict=True)]
    assert [found[0].ids for found in run(runner, sources, greedy, 9, prompts)] == written


def test_each_result_comes_as_it_ends():
    search = replace(SEARCH, shortest=99)
    decoding = Decoding(fast(toy(0, 12)), BeamSearch(search, 12))
    decoding.add([Request(0, [3, END], search.prompt, 9)])
    ended = [[key for key, _ in decoding.step()] for _ in range(2)]
    decoding.add([Request(1, [4, END], search.prompt, 2)])
    while decoding.rows:
        ended.append([key for key, _ in decoding.step()])
    assert ended == [[], [], [], [], [1], [], [], [], [], [0]]


class Scripted:
    """After the first word, ending is likelier than going on; but going on is then certain to the end."""

    NEXT = {START: {3: 0.7}, 3: {END: 0.6, 4: 0.4}, 4: {5: 1.0}, 5: {6: 1.0}, 6: {END: 1.0}}  # noqa: RUF012

    def __init__(self, newest):
        self.chances = np.float32([[self.NEXT.get(t, {}).get(n, 1e-9) for n in range(8)] for t in newest])

    def best(self, count, banned, normalise):
        ids = np.argsort(-self.chances)[:, :count].copy()
        return np.log(np.take_along_axis(self.chances, ids, 1)), ids


@pytest.mark.parametrize(("penalty", "expected"), [(1, [3, 4, 5, 6]), (0, [3])])
def test_the_length_penalty_lets_a_longer_output_overtake_one_that_ended_first(penalty, expected):
    search, newest = BeamSearch(replace(SEARCH, length_penalty=penalty), 8), [START]
    search.add([Request(0, [END], [START], 10)])
    while len(newest):
        _, newest, finished = search.advance(Scripted(newest))
    assert finished[0].hypotheses[0].ids == expected


@pytest.mark.parametrize("precision", ["float32", "int16", "int8"])
def test_results_do_not_depend_on_the_company(precision):
    runner, chance = fast(toy(0, 12), precision), np.random.default_rng(0)
    sources = [chance.integers(3, 12, length).tolist() for length in np.linspace(1, 40, 20, dtype=int)]
    alone = [run(runner, [source], SEARCH, 20)[0] for source in sources]
    assert run(runner, sources, replace(SEARCH, rows=7), 20) == alone
    assert run(runner, sources[::-1], SEARCH, 20)[::-1] == alone
