"""Every feature from start to end, on one item and on a large file: as a command, and in a running Python."""

import io
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import measure

PADLESS, MINILM = ("-m", "padless"), "sentence-transformers/all-MiniLM-L6-v2"
LARGE = {"translate": 30_000, "classify": 200_000, "tag": 50_000, "embed": 6_000}  # lines


def small_models(data: Path, folder: Path) -> dict[str, object]:
    inputs = {
        "classify": [data / "banking77" / "train.csv"],
        "tag": [data / "wnut17" / "train.conll"],
        "forecast": [data / "ett" / "ETTh1.csv", "--horizon", 24, "--target", "OT"],
    }
    for task, arguments in inputs.items():
        measure.finish(
            measure.start(*PADLESS, "train", task, *arguments, "--out", folder / task, "--steps", 30)
        )
    return {task: folder / task for task in inputs} | {
        "translate": measure.small_model(data),
        "embed": MINILM,
    }


def cases(data: Path, folder: Path) -> dict[str, tuple[list, Callable | None]]:
    """Each one's arguments, and the same work for a loaded model."""
    models, found = small_models(data, folder), {}
    captions, news = data / "multi30k" / "tok" / "train.en", data / "wmt14" / "newstest2014.en"
    for task, many in LARGE.items():
        lines = (captions if task == "translate" else news).read_text("utf-8").splitlines()
        for count in (1, many, 10 * many) if task == "translate" else (1, many):
            file, texts = folder / f"{task}{count}", [lines[n % len(lines)] for n in range(count)]
            file.write_text("".join(f"{text}\n" for text in texts), "utf-8")
            out = ["--out", folder / "vectors.npy"] if task == "embed" else []
            call = partial(lambda task, texts, model: getattr(model, task)(texts), task, texts)
            found[f"{task}, {count:,} line(s)"] = (
                [task, models[task], file, *out],
                call if count <= many else None,
            )
    series, sentence = data / "ett" / "ETTh1.csv", "a man in a red shirt is riding a bike ."
    return found | {
        "forecast with its backtest, 17,420 rows": (
            ["forecast", "--model", models["forecast"], series],
            lambda model: model.forecast(series).write_csv(io.StringIO()),
        ),
        "attention": (["attention", models["translate"], sentence, "--out", folder / "a.png"], None),
        "export": (["export", models["translate"], "--onnx", folder / "onnx", "--overwrite"], None),
        "info": (["info", models["translate"]], None),
        "--help": (["--help"], None),
    }


def run(data: Path) -> dict:
    peaks: dict[str, float] = {}

    def command(case: str, arguments: list) -> float:
        began = time.perf_counter()
        peaks[case] = measure.finish(measure.start(*arguments))[1]
        return time.perf_counter() - began

    def in_python(call: Callable, model: object) -> float:
        measure.forget_words()
        began = time.perf_counter()
        call(model)
        return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        listed = {case: one for case, one in cases(data, Path(folder)).items() if measure.WANTED.search(case)}
        commands = {case: [*PADLESS, *arguments] for case, (arguments, _) in listed.items()}
        commands["python -c 'import torch'"] = ["-c", "import torch"]
        slowest = commands.pop(longest := f"translate, {10 * LARGE['translate']:,} line(s)", None)
        seconds = measure.take_turns({case: partial(command, case, one) for case, one in commands.items()})
        if slowest:
            seconds[longest] = command(longest, slowest)
        rows = [
            {"case": case, "unit": "s", "ours": seconds[case], "peak_mb": peaks[case]} for case in seconds
        ]

        import padless  # only now, since a child's peak memory starts from its parent's

        for case, (arguments, call) in listed.items():
            if call:
                model = padless.load(arguments[2 if arguments[0] == "forecast" else 1])
                took = measure.take_turns({case: partial(in_python, call, model)})[case]
                rows.append({"case": f"{case}, in Python", "unit": "ms", "ours": 1000 * took})
    return {"rows": rows}
