"""python -m benchmarks.regression OTHER/src DATA [CASES] times this checkout beside another one.

Each has a process of its own, and they take turns. The models are the other's, so it must be the older.
"""

import csv
import io
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ROUNDS, LEAST_SECONDS = 11, 0.15
Work = Callable[[], object]


def train_models(data: Path, folder: Path) -> None:
    import padless

    brief = {"steps": 20, "progress": False}
    captions = [data / "multi30k" / "tok" / f"val.{language}" for language in ("en", "de")]
    padless.Translator.train(*captions, out=folder / "translate", **brief | {"steps": 150})
    padless.Classifier.train(data / "banking77" / "test.csv", out=folder / "classify", **brief)
    padless.Tagger.train(data / "wnut17" / "dev.conll", out=folder / "tag", **brief)
    padless.Forecaster.train(data / "ett" / "ETTh1.csv", 24, target="OT", out=folder / "forecast", **brief)


def task_cases(data: Path, folder: Path) -> dict[str, Work]:
    import padless

    news = (data / "wmt14" / "newstest2014.en").read_text("utf-8").splitlines()
    with (data / "stsb" / "stsb-en-test.csv").open(encoding="utf-8", newline="") as file:
        sentences = [row[0] for row in csv.reader(file)]
    captions = (data / "multi30k" / "tok" / "test2016.en").read_text("utf-8").splitlines()
    jobs = {
        "translate": (padless.load(folder / "translate").translate, captions),
        "classify": (padless.load(folder / "classify").classify, news),
        "tag": (padless.load(folder / "tag").tag, news),
        "embed": (padless.load(MINILM).embed, sentences[:200]),
        "embed in int8": (padless.load(MINILM, precision="int8").embed, sentences[:200]),
    }
    cases: dict[str, Work] = {}
    for name, (verb, texts) in jobs.items():
        cases[f"{name}, {len(texts):,} texts"] = partial(verb, texts)
        cases[f"{name}, one at a time"] = partial(
            lambda verb, texts: [verb([one]) for one in texts[:20]], verb, texts
        )
    forecaster = padless.load(folder / "forecast")
    cases["forecast"] = lambda: forecaster.forecast(data / "ett" / "ETTh1.csv").write_csv(io.StringIO())
    return cases


def torch_cases() -> dict[str, Work]:
    import torch

    import padless.torch as pt

    def step(layer: torch.nn.Module, inputs: tuple, training: bool) -> None:
        with torch.inference_mode(not training):
            y = layer.train(training)(*inputs)
        if training:
            y.backward(y.detach())

    cases: dict[str, Work] = {}
    for width, batch, length, shortest in (
        (128, 64, 32, 32),
        (128, 64, 32, 4),
        (512, 16, 64, 8),
        (128, 2, 2048, 256),
    ):
        x = torch.randn(batch, length, width)
        mask = torch.arange(length) < torch.linspace(length, shortest, batch).round()[:, None]
        for kind, inputs in (pt.Encoder, (x, mask)), (pt.Decoder, (x, x, mask, mask)):
            layer = kind(2, width, width // 64, 4 * width)
            for doing in "running", "training":
                name = f"torch {kind.__name__}, {doing}, width {width}, {batch} x {shortest} to {length}"
                cases[name] = partial(step, layer, inputs, doing == "training")
    return cases


def keras_cases() -> dict[str, Work]:
    import keras
    import numpy as np

    import padless.keras as pk

    cases: dict[str, Work] = {}
    for batch, length, shortest in (64, 32, 32), (4, 512, 128):
        ids = (np.arange(length) < np.linspace(length, shortest, batch)[:, None]) * np.int32(5)
        model = keras.Sequential([pk.TokenEmbedding(99, 256), pk.Encoder(2, 256, 4, 1024)])
        model.compile("sgd", "mse")
        size, wanted = f"{batch} x {shortest} to {length}", np.zeros((batch, length, 256), np.float32)
        cases[f"Keras Encoder, running, {size}"] = partial(model.predict_on_batch, ids)
        cases[f"Keras Encoder, training, {size}"] = partial(model.train_on_batch, ids, wanted)
    return cases


def serve(data: Path, folder: Path) -> None:
    """Print the cases' names, and then the seconds of each case that is named on standard input."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print
    warnings.simplefilter("ignore")
    if not (folder / "forecast").exists():
        train_models(data, folder)
    cases = task_cases(data, folder) | torch_cases() | keras_cases()
    print(json.dumps(list(cases)), file=answers, flush=True)
    for name in sys.stdin:
        began, runs = time.perf_counter(), 0
        while time.perf_counter() - began < LEAST_SECONDS:
            cases[name.strip()]()
            runs += 1
        print((time.perf_counter() - began) / runs, file=answers, flush=True)


def main(other: str, data: str, wanted: str = "") -> None:
    def seconds(process: subprocess.Popen, name: str) -> float:
        print(name, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    with tempfile.TemporaryDirectory() as folder:
        processes = []
        for source in other, Path(__file__).parents[1] / "src":
            command = [sys.executable, "-m", "benchmarks.regression", "serve", data, folder]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            processes.append(subprocess.Popen(command, **pipes, env=os.environ | {"PYTHONPATH": str(source)}))
            names = json.loads(processes[-1].stdout.readline())
        for name in filter(re.compile(wanted).search, names):
            _warm_up, *turns = [[seconds(one, name) for one in processes] for _ in range(1 + ROUNDS)]
            before, now = (1000 * median(side) for side in zip(*turns, strict=True))
            print(
                f"{name:62} {before:8.1f} ms, now {now:8.1f} ms: {before / now:.2f} times as fast", flush=True
            )
        for process in processes:
            process.communicate()


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(*map(Path, sys.argv[2:]))
    else:
        main(*sys.argv[1:])
