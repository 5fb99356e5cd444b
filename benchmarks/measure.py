"""What the benchmarks share: contenders in processes of their own, taking turns."""

import gc
import json
import os
import re
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from unittest import mock

from padless.data.tokens.word_cache import WordCache
from padless.host.cores import usable_cores
from padless.kernels.processor import native_bfloat16

ROUNDS = 3
WANTED = re.compile("")  # the cases to run, by name
FLOATS = ["bfloat16", "float32"] if native_bfloat16() else ["float32"]  # fastest first
DEFAULT_PRECISION = "bfloat16" if native_bfloat16() else "int16"  # for a pretrained model
HOME = Path(__file__).parent
# The main shape: a translator that two cores train in minutes.
SMALL = {"d_model": 128, "d_ff": 512, "num_heads": 4, "encoder_layers": 4, "decoder_layers": 2}
VOCAB_SIZE, DROPOUT, BATCH_TOKENS_EACH = 6016, 0.1, 2048
SMALL_MODEL_STEPS = 1000


def take_turns(contenders: dict[str, Callable[[], float]], rounds: int = ROUNDS) -> dict[str, float]:
    """Each contender's median."""
    found = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in found) for name in contenders}


def start(*arguments: object, **settings: str) -> subprocess.Popen:
    """Python with these arguments and environment variables."""
    command = [sys.executable, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, **pipes, text=True, env=os.environ | settings, cwd=HOME.parent)


def finish(process: subprocess.Popen) -> tuple[str, float]:
    """Its output, and the peak megabytes of the largest process among it and its children."""
    process.stdin.close()
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        raise RuntimeError(f"{process.args} failed")
    return output, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


class Contender:
    """A process that answers a line of JSON for each that it reads; see `serve`."""

    def __init__(self, module: str, arguments: tuple, request: dict, **settings: str) -> None:
        self.process, self.request = start("-m", module, json.dumps(arguments), **settings), request
        self.ask(lines=request["lines"][:32])

    def ask(self, **changes: object) -> dict:
        print(json.dumps(self.request | changes), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def speed(self) -> float:
        return self.ask()["speed"]


def best_of(
    make: Callable[..., Contender], first: tuple, changes: list[tuple[int, list]]
) -> tuple[tuple, Contender]:
    """The fastest settings, found by trying values for one place at a time and keeping each that helps."""
    tried: dict[tuple, tuple[float, Contender]] = {}

    def speed(choice: tuple) -> float:
        if choice not in tried:
            peer = make(*choice)
            tried[choice] = peer.speed(), peer
        return tried[choice][0]

    best = first
    for place, values in changes:
        best = max([best, *((*best[:place], value, *best[place + 1 :]) for value in values)], key=speed)
    for choice in tried.keys() - {best}:
        finish(tried[choice][1].process)
    return best, tried[best][1]


def serve(makers: dict[str, Callable]) -> None:
    """Be a `Contender`. Its arguments name a maker, and options for making a function of lines."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print
    warnings.simplefilter("ignore")
    who, options = json.loads(sys.argv[1])
    function = makers[who](**options)
    for request in sys.stdin:
        print(json.dumps(_answer(function, **json.loads(request))), file=answers, flush=True)


def _answer(function: Callable, lines: list[str], singly: bool, wanted: str = "speed") -> dict:
    def work() -> list:
        return [function([line])[0] for line in lines] if singly else function(lines)

    if wanted == "operations":
        return {wanted: _count_operations(work)}
    forget_words()
    began = time.perf_counter()
    found = work()
    speed = len(lines) / (time.perf_counter() - began)
    return {
        wanted: speed
        if wanted == "speed"
        else [getattr(one, "tolist", lambda one=one: one)() for one in found]
    }


def forget_words() -> None:
    """A tokenizer that had seen the same lines in the last round would look every word up."""
    for cached in gc.get_objects():
        if type(cached) is WordCache:
            cached.clear()


def _count_operations(work: Callable[[], object]) -> int:
    """In padless's matrix products."""
    from padless.kernels.linear import multiply
    from padless.numpy.recording import Recording

    counts, replay = [], Recording.__call__

    def counting(recording: Recording, *inputs: object) -> object:
        for call in recording.calls:
            if call.kernel is multiply:
                x, _, panels = call.arguments[:3]
                counts.append(2 * len(inputs[x.rows_from]) * panels.size)
        return replay(recording, *inputs)

    with mock.patch.object(Recording, "__call__", counting):
        work()
    return sum(counts)


def training_arguments(data: Path, out: Path, steps: int) -> list[object]:
    folder = data / "multi30k" / "tok"
    settings = SMALL | {
        "vocab_size": VOCAB_SIZE,
        "dropout": DROPOUT,
        "batch_tokens": BATCH_TOKENS_EACH * usable_cores(),
    }
    return [
        *("-m", "padless", "train", "translate", folder / "train.en", folder / "train.de"),
        *("--valid", folder / "val.en", folder / "val.de", "--out", out, "--overwrite", "--json"),
        *("--positions", "sinusoidal", "--device", "cpu", "--steps", steps),
        *(f"--{name.replace('_', '-')}={value}" for name, value in settings.items()),
    ]


def small_model(data: Path) -> Path:
    """Trained on first use, in a few minutes, and kept."""
    folder = HOME / ".models" / "small"
    if not (folder / "config.json").exists():
        finish(start(*training_arguments(data, folder, SMALL_MODEL_STEPS)))
    return folder


@cache
def product_limit(precision: str) -> float:
    """Operations a second of our own products on all cores, with data in the cache and nothing else to do."""
    # In a process of its own: a child's peak memory starts from its parent's.
    return usable_cores() * float(finish(start("-m", "benchmarks.measure", precision))[0])


if __name__ == "__main__":
    import numpy as np

    from padless.kernels import linear

    left, right = (
        linear.quantised(np.ones((96, 512), np.float32), sys.argv[1]),
        np.ones((256, 512), np.float32),
    )
    weights, out, seconds = linear.pack(right, None, sys.argv[1]), np.empty((96, 256), np.float32), []
    for _ in range(200):
        began = time.perf_counter()
        linear.linear(left, weights, out)
        seconds.append(time.perf_counter() - began)
    print(2 * 96 * right.size / min(seconds))
