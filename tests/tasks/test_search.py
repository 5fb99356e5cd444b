import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from padless.tasks.translate.search import Request, Search, Stepper, beam_search
from padless.torch import Transformer
from padless.torch.machine import Machine
from padless.torch.running import Runner

START, END = 1, 2
SEARCH = Search(START, END, banned=(0, START))
EXHAUSTIVE = replace(SEARCH, beam=200, margin=math.inf, lookahead=math.inf)


def toy(seed, words, **options):
    torch.manual_seed(seed)
    size = {"d_model": 16, "num_heads": 2, "d_ff": 16, "encoder_layers": 1, "decoder_layers": 2}
    return Transformer(words, **size, tie_embeddings=False, **options).eval().requires_grad_(False)


def fast(model, precision="float32"):
    return Runner.of(model, Machine("cpu", precision, 1))


def run(stepper, sources, search, longest):
    waiting = [Request(key, source, longest) for key, source in enumerate(sources)]
    found = beam_search(stepper, lambda most: [waiting.pop() for _ in waiting[:most]], search)
    return [found[key] for key in range(len(sources))]


@pytest.mark.parametrize("make_runner", [fast, Runner.plain])
@given(st.integers(0, 99), st.sampled_from([0.0, 0.6, 1.0, 2.0]))
def test_a_wide_beam_equals_brute_force(make_runner, seed, penalty):
    model, source = toy(seed, 6), [3, 5, 4, END]
    scored = []
    for length in range(1, 5):
        outputs = torch.tensor([[START, *ids, END] for ids in itertools.product([3, 4, 5], repeat=length)])
        chances = model(torch.tensor([source] * len(outputs)), outputs[:, :-1]).log_softmax(-1)
        scores = chances.gather(2, outputs[:, 1:, None]).sum((1, 2)) / (length + 1) ** penalty
        scored += zip(scores.tolist(), outputs[:, 1:-1].tolist(), strict=True)
    best = run(Stepper(make_runner(model)), [source], replace(EXHAUSTIVE, length_penalty=penalty), 4)[0][0]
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
    (found,) = run(Stepper(fast(model)), [source], replace(SEARCH, beam=1), 12)[0]
    assert (found.ids, found.is_cut) == (ids[1:-1], ids[-1] != END)


class Scripted:
    """After the first word, ending is likelier than going on; but going on is then certain to the end."""

    vocab_size = 8
    NEXT = {START: {3: 0.7}, 3: {END: 0.6, 4: 0.4}, 4: {5: 1.0}, 5: {6: 1.0}, 6: {END: 1.0}}  # noqa: RUF012

    def join(self, sources): ...
    def select(self, rows): ...

    def best(self, newest, count, banned):
        chances = np.array(
            [[self.NEXT.get(t, {}).get(n, 1e-9) for n in range(8)] for t in newest], np.float32
        )
        ids = np.argsort(-chances)[:, :count].copy()
        return np.log(np.take_along_axis(chances, ids, 1)), ids


def test_the_length_penalty_lets_a_longer_output_overtake_one_that_ended_first():
    assert run(Scripted(), [[END]], SEARCH, 10)[0][0].ids == [3, 4, 5, 6]
    assert run(Scripted(), [[END]], replace(SEARCH, length_penalty=0), 10)[0][0].ids == [3]


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_results_do_not_depend_on_the_company(precision):
    runner, chance = fast(toy(0, 12), precision), np.random.default_rng(0)
    sources = [chance.integers(3, 12, length).tolist() for length in np.linspace(1, 40, 20, dtype=int)]
    alone = [run(Stepper(runner), [source], SEARCH, 20)[0] for source in sources]
    assert run(Stepper(runner), sources, replace(SEARCH, rows=7), 20) == alone
    assert run(Stepper(runner), sources[::-1], SEARCH, 20)[::-1] == alone
