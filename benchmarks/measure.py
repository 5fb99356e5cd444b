"""What the benchmarks share: contenders in processes of their own, taking turns."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from padless.kernels.processor import cores

ROUNDS = 3
HOME = Path(__file__).parent
# The main shape: a translator that two cores train in minutes.
SMALL = {"d_model": 128, "d_ff": 512, "num_heads": 4, "encoder_layers": 4, "decoder_layers": 2}
VOCAB_SIZE, DROPOUT, BATCH_TOKENS_EACH = 6016, 0.1, 2048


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


def training_arguments(data: Path, out: Path, steps: int) -> list[object]:
    folder = data / "multi30k" / "tok"
    settings = SMALL | {
        "vocab_size": VOCAB_SIZE,
        "dropout": DROPOUT,
        "batch_tokens": BATCH_TOKENS_EACH * cores(),
    }
    return [
        *("-m", "padless", "train", "translate", folder / "train.en", folder / "train.de"),
        *("--valid", folder / "val.en", folder / "val.de", "--out", out, "--overwrite", "--json"),
        *("--positions", "sinusoidal", "--device", "cpu", "--steps", steps),
        *(f"--{name.replace('_', '-')}={value}" for name, value in settings.items()),
    ]


def small_model(data: Path) -> Path:
    """Trained on first use, in about two minutes, and kept."""
    folder = HOME / ".models" / "small"
    if not (folder / "config.json").exists():
        finish(start(*training_arguments(data, folder, 1200)))
    return folder


def product_limit(precision: str) -> float:
    """Operations a second of PyTorch's large matrix products, on all cores."""
    # In a process of its own: a child's peak memory starts from its parent's.
    return cores() * float(finish(start("-m", "benchmarks.measure", precision, OMP_NUM_THREADS="1"))[0])


if __name__ == "__main__":
    import torch

    left, right = (torch.randn(rows, 512).to(getattr(torch, sys.argv[1])) for rows in (1024, 2048))
    multiply, seconds = torch._int_mm if sys.argv[1] == "int8" else torch.mm, []
    for _ in range(50):
        began = time.perf_counter()
        multiply(left, right.T)
        seconds.append(time.perf_counter() - began)
    print(2 * 1024 * 512 * 2048 / min(seconds))
