"""Embedding, classifying and tagging, beside OpenVINO, ONNX Runtime and sentence-transformers."""

import csv
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks import isa, measure
from benchmarks.measure import Contender

MODELS = {
    "embed": "sentence-transformers/all-MiniLM-L6-v2",
    "classify": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "tag": "dslim/bert-base-NER",
}
BATCH_TOKENS = 512, 128, 256, 1024
TIMED = 1000  # texts; quality is judged on all


@dataclass
class Case:
    name: str
    task: str
    lines: list[str]
    precision: str = "int8"
    singly: bool = False
    scores: list[float] | None = None  # of each two lines

    @property
    def title(self) -> str:
        return f"{self.name}, {self.precision}"

    def contender(self, who: str, **options: object) -> Contender:
        arguments = who, {"model": MODELS[self.task]} | options
        return Contender(
            "benchmarks.encoders", arguments, {"lines": self.lines[:TIMED], "singly": self.singly}
        )

    def spearman(self, contender: Contender) -> float:
        vectors = np.array(contender.ask(wanted="found", lines=self.lines)["found"])
        return 100 * spearmanr((vectors[0::2] * vectors[1::2]).sum(1), self.scores).statistic


def best_peer(library: str, case: Case, data: Path) -> tuple[str, Contender]:
    own = {"task": case.task, "data": str(data)} if library == "OpenVINO" else {}

    def make(streams: bool, tokens: int) -> Contender:
        return case.contender(library, int8=case.precision == "int8", streams=streams, tokens=tokens, **own)

    if case.singly:
        best, peer = (False, 256), make(False, 256)
    else:
        best, peer = measure.best_of(make, (True, BATCH_TOKENS[0]), [(1, BATCH_TOKENS[1:]), (0, [False])])
    kind = (
        {"OpenVINO": "static int8", "ONNX Runtime": "dynamic int8"}[library]
        if case.precision == "int8"
        else "default"
    )
    return (
        f"{library} {kind}: {'a stream a core' if best[0] else 'one stream'}, {best[1]} tokens a batch",
        peer,
    )


def compare(case: Case, data: Path) -> list[dict]:
    """The fastest peer comes first."""
    ours, peers = case.contender("ours", precision=case.precision), dict([best_peer("OpenVINO", case, data)])
    unmeasured = []
    if case.task == "embed" and isa.is_capped():
        unmeasured.append(
            {"case": case.title, "peer": "ONNX Runtime: not measured, since it cannot be capped"}
        )
    elif case.task == "embed":
        peers.update([best_peer("ONNX Runtime", case, data)])
    if case.precision == "auto" and case.scores:
        peers["sentence-transformers, default"] = case.contender("sentence-transformers")
    everyone = {"ours": ours} | peers
    speeds = measure.take_turns({name: one.speed for name, one in everyone.items()})
    quality = {name: case.scores and case.spearman(one) for name, one in everyone.items()}
    operations = ours.ask(wanted="operations")["operations"] / len(case.lines[:TIMED]) * speeds["ours"]
    peaks = {name: measure.finish(one.process)[1] for name, one in everyone.items()}
    limit = measure.product_limit("int8" if case.precision == "int8" else measure.DEFAULT_PRECISION)
    return [
        {
            "case": case.title,
            "unit": "texts/s",
            "ours": speeds["ours"],
            "peer": name,
            "theirs": speeds[name],
            "ratio": speeds["ours"] / speeds[name],
            "quality": case.scores and {"ours": quality["ours"], "theirs": quality[name]},
            "peak_mb": {"ours": peaks["ours"], "theirs": peaks[name]},
            "share_of_limit": operations / limit,
        }
        for name in sorted(peers, key=speeds.__getitem__, reverse=True)
    ] + unmeasured


def run(data: Path) -> dict:
    subprocess.run(
        [Path(sys.executable).with_name("opt_in_out"), "--opt_out"], check=True, capture_output=True
    )
    with (data / "stsb" / "stsb-en-test.csv").open(encoding="utf-8", newline="") as file:
        pairs = list(csv.reader(file))
    sentences, scores = [text for pair in pairs for text in pair[:2]], [float(pair[2]) for pair in pairs]
    news = (data / "wmt14" / "newstest2014.en").read_text("utf-8").splitlines()
    passages = [" ".join(news[n : n + 14]) for n in range(0, 560, 14)]
    cases = [
        Case("MiniLM, STS-B sentences", "embed", sentences, scores=scores),
        Case("MiniLM, STS-B sentences", "embed", sentences, "auto", scores=scores),
        Case("MiniLM, 256-token passages", "embed", passages),
        Case("MiniLM, 256-token passages", "embed", passages, "auto"),
        Case("MiniLM, one query at a time", "embed", sentences[::8], singly=True),
        Case("MiniLM, one query at a time", "embed", sentences[::8], "auto", singly=True),
        Case("DistilBERT, classifying news lines", "classify", news[:300]),
        Case("BERT, tagging news lines", "tag", news[:150]),
    ]
    rows = [row for case in cases if measure.WANTED.search(case.title) for row in compare(case, data)]
    return {"ratio": rows[0]["ratio"], "rows": rows}
