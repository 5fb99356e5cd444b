"""How long a big corpus takes to prepare, and in how much memory: on made-up pairs, in two sizes."""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks import measure

SIZES, WORDS, PAIRS_AT_ONCE = (300_000, 3_000_000), 200_000, 10_000
STEPS = 40  # enough for workers to be started


def write_side(path: Path, pairs: int, seed: int) -> None:
    """Lines of 5 to 35 words, whose frequencies follow Zipf's law."""
    chance, letters = np.random.default_rng(seed), list("etaoinshrdlcumwfgypbvk")
    words = np.array(["".join(chance.choice(letters, chance.integers(2, 10))) for _ in range(WORDS)], object)
    with path.open("w") as file:
        for _ in range(pairs // PAIRS_AT_ONCE):
            ranks = (WORDS ** chance.random((PAIRS_AT_ONCE, 35))).astype(int) - 1
            lengths = chance.integers(5, 36, PAIRS_AT_ONCE)
            file.writelines(" ".join(row[:n]) + ".\n" for row, n in zip(words[ranks], lengths, strict=True))


def prepare(folder: Path) -> tuple[float, float]:
    """Seconds until the job is ready, and the most megabytes that any process held, mapped files included."""
    files, began, ready, peak = (folder / "source", folder / "target"), time.perf_counter(), None, 0
    command = "-m", "padless", "train", "translate", *files, "--out", folder / "model", "--steps", STEPS
    process = measure.start(*command, "--device", "cpu")
    while process.poll() is None:
        if ready is None and (folder / "model" / "training-metrics.jsonl").exists():
            ready = time.perf_counter() - began
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            peak = max(peak, *(one.memory_info().rss for one in (parent, *parent.children())))
        time.sleep(0.1)
    if process.returncode or ready is None:
        sys.exit("training failed")
    return ready, peak / 2**20


def run(data: Path) -> dict:
    rows = []
    for pairs in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            for seed, side in enumerate(["source", "target"]):
                write_side(Path(folder, side), pairs, seed)
            megabytes = sum(path.stat().st_size for path in Path(folder).iterdir()) / 2**20
            seconds, peak = prepare(Path(folder))
        case = f"preparing {pairs:,} pairs, {megabytes:.0f} MB"
        rows.append({"case": case, "unit": "s", "ours": seconds, "peak_mb": peak})
    return {"rows": rows}
