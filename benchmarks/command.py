"""The command line from start to end: how soon it answers, and its memory on long files."""

import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import measure


def run(data: Path) -> dict:
    model, text = measure.small_model(data), (data / "multi30k" / "tok" / "train.en").read_text("utf-8")
    peaks: dict[str, float] = {}

    def seconds(case: str, arguments: tuple) -> float:
        began = time.perf_counter()
        peaks[case] = measure.finish(measure.start(*arguments))[1]
        return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as folder:
        cases = {"padless --help": ("-m", "padless", "--help"), "import torch": ("-c", "import torch")}
        lines = text.splitlines(keepends=True)
        for count in 1, 10_000, 100_000:
            file = Path(folder, str(count))
            file.write_text("".join(lines[n % len(lines)] for n in range(count)), "utf-8")
            cases[f"padless translate, {count:,} line(s)"] = "-m", "padless", "translate", model, file
        found = measure.take_turns(
            {case: partial(seconds, case, arguments) for case, arguments in cases.items()}
        )
    return {
        "rows": [{"case": case, "unit": "s", "ours": found[case], "peak_mb": peaks[case]} for case in cases]
    }
