"""Training a translator, beside torch.nn.Transformer."""

import json
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import measure
from padless.host.cores import usable_cores
from padless.model.settings import TransformerSettings
from padless.training.parallel.allocator import ALLOCATOR

STEPS = 150


def run(data: Path) -> dict:
    precisions = measure.FLOATS
    peaks: dict[str, float] = {}

    def ours(model: Path) -> float:
        output, peaks["ours"] = measure.finish(measure.start(*measure.training_arguments(data, model, STEPS)))
        return float(json.loads(output)["tokens_per_second"])

    def peer(name: str, model: Path, precision: str, processes: int, settings: dict[str, str]) -> float:
        """Several processes exchange no gradients: their speeds are simply added."""
        arguments = (
            "-W",
            "ignore",
            "-m",
            "benchmarks.nn_transformer",
            data / "multi30k" / "tok",
            model,
            precision,
        )
        started = [measure.start(*arguments, seed, **settings) for seed in range(processes)]
        results = [measure.finish(process) for process in started]
        peaks[name] = max(peak for _, peak in results)
        return sum(float(output) for output, _ in results)

    tuned = "nn.Transformer, every trick"
    setups = {f"nn.Transformer, sorted, {precision}": (precision, 1, {}) for precision in precisions}
    setups[tuned] = precisions[0], usable_cores(), ALLOCATOR | {"OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as model:
        peers = {name: partial(peer, name, Path(model), *setup) for name, setup in setups.items()}
        speeds = measure.take_turns({"ours": partial(ours, Path(model))} | peers)

    # A token uses a weight once forwards and twice backwards, and sources are about as long as targets.
    operations = 6 * TransformerSettings(vocab_size=measure.VOCAB_SIZE, **measure.SMALL).matrix_weights()
    share = speeds["ours"] * operations / measure.product_limit(precisions[0])
    plain = max(setups.keys() - {tuned}, key=speeds.__getitem__)
    rows = [
        {
            "case": "training, small",
            "unit": "target tokens/s",
            "ours": speeds["ours"],
            "peer": name,
            "theirs": speeds[name],
            "ratio": speeds["ours"] / speeds[name],
            "peak_mb": {"ours": peaks["ours"], "theirs": peaks[name]},
            "share_of_limit": share,
        }
        for name in (tuned, plain)
    ]
    return {"ratio": min(row["ratio"] for row in rows), "rows": rows}
