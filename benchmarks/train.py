"""Training a translator, beside torch.nn.Transformer."""

import json
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import measure
from padless.host.cores import usable_cores
from padless.training.parallel.allocator import ALLOCATOR

STEPS = 60


class Peer:
    """Several processes exchange no gradients: their speeds are simply added."""

    def __init__(self, data: Path, precision: str, mode: str, processes: int) -> None:
        arguments = data / "multi30k" / "tok", measure.small_model(data), precision, mode
        settings = ALLOCATOR | {"OMP_NUM_THREADS": str(usable_cores() // processes)}
        self.name = f"nn.Transformer: {precision}, {mode}, {processes} process(es)"
        self.processes = [
            measure.start("-W", "ignore", "-m", "benchmarks.nn_transformer", *arguments, **settings)
            for _ in range(processes)
        ]
        self.speed()  # warms up every shape that is timed

    def speed(self) -> float:
        for process in self.processes:
            print(file=process.stdin, flush=True)
        return sum(float(process.stdout.readline()) for process in self.processes)


def run(data: Path) -> dict:
    def ours(model: str) -> float:
        output, peak = measure.finish(measure.start(*measure.training_arguments(data, Path(model), STEPS)))
        cards.append(json.loads(output) | {"peak": peak})
        return float(cards[-1]["tokens_per_second"])

    cards: list[dict] = []
    setups = [(precision, "eager", usable_cores()) for precision in measure.FLOATS]
    setups += [(measure.FLOATS[0], "compiled", usable_cores()), (measure.FLOATS[0], "eager", 1)]
    peers = [Peer(data, *setup) for setup in setups]
    with tempfile.TemporaryDirectory() as model:
        speeds = measure.take_turns(
            {"ours": partial(ours, model)} | {peer.name: peer.speed for peer in peers}
        )
    rows = [
        {
            "case": f"training, small, {cards[-1]['precision']}",
            "unit": "target tokens/s",
            "ours": speeds["ours"],
            "peer": peer.name,
            "theirs": speeds[peer.name],
            "ratio": speeds["ours"] / speeds[peer.name],
            "peak_mb": {
                "ours": cards[-1]["peak"],
                "theirs": max(measure.finish(one)[1] for one in peer.processes),
            },
        }
        for peer in peers
    ]
    return {"ratio": min(row["ratio"] for row in rows), "rows": rows}
