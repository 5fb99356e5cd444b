"""Translating, beside CTranslate2's int8 at the best of its settings."""

import sys
from dataclasses import dataclass
from pathlib import Path

from sacrebleu.metrics import BLEU

from benchmarks import measure
from benchmarks.measure import Contender
from padless.host.cores import usable_cores

TEXTS = {"captions": "multi30k/tok/test2016.en", "news": "wmt14/newstest2014.en"}
FORCED_STEPS = {"captions": 15, "news": 32}
# Its two int8 back ends; which is faster depends on the processor.
BACK_ENDS = {
    "oneDNN": {"CT2_USE_MKL": "0"},
    "MKL": {"CT2_USE_MKL": "1", "CT2_USE_EXPERIMENTAL_PACKED_GEMM": "1"},
}


@dataclass
class Case:
    model: str
    text: str
    beam: int
    lines: int
    singly: bool = False
    prunes: bool = True

    @property
    def name(self) -> str:
        manner = ", one at a time" if self.singly else "" if self.prunes else ", no beams dropped"
        return f"{self.model}, {self.text}, beam {self.beam}{manner}"

    @property
    def is_trained(self) -> bool:
        return self.model == "small"


CASES = [
    Case("small", "captions", 5, 1000),
    Case("small", "captions", 5, 1000, prunes=False),
    Case("small", "captions", 1, 1000),
    Case("untrained small", "news", 5, 400),
    Case("untrained base", "captions", 5, 96),
    Case("untrained base", "captions", 1, 256),
    Case("untrained base", "news", 5, 32),
    Case("untrained base", "news", 1, 128),
    Case("small", "captions", 5, 200, singly=True),
    Case("small", "captions", 1, 1000, singly=True),
    Case("untrained base", "captions", 5, 16, singly=True),
    Case("untrained base", "captions", 1, 16, singly=True),
]


def contender(
    who: str, model: Path, case: Case, lines: list[str], settings: dict, **options: object
) -> Contender:
    options |= {
        "model": str(model),
        "beam": case.beam,
        "steps": None if case.is_trained else FORCED_STEPS[case.text],
    }
    return Contender(
        "benchmarks.translators", (who, options), {"lines": lines, "singly": case.singly}, **settings
    )


def best_peer(model: Path, case: Case, lines: list[str]) -> tuple[str, Contender]:
    def make(back_end: str, batch: int, threads: int) -> Contender:
        return contender("theirs", model, case, lines, BACK_ENDS[back_end], batch=batch, threads=threads)

    changes = [(0, ["MKL"]), (1, [] if case.singly else [8, 16, 64, 128]), (2, [usable_cores()])]
    best, peer = measure.best_of(make, ("oneDNN", 1 if case.singly else 32, 1), changes)
    return "CTranslate2 int8: {}, batch {}, {} thread(s) a batch".format(*best), peer


def compare(case: Case, data: Path, limit: float) -> dict:
    model = measure.HOME / ".models" / case.model.replace(" ", "-")
    lines = (data / TEXTS[case.text]).read_text("utf-8").splitlines()[: case.lines]
    name, peer = best_peer(model, case, lines)
    contenders = {"ours": contender("ours", model, case, lines, {}, prunes=case.prunes), "theirs": peer}
    speeds = measure.take_turns({who: one.speed for who, one in contenders.items()}, measure.ROUNDS)
    quality = None
    if case.is_trained:
        expected = (data / TEXTS[case.text]).with_suffix(".de").read_text("utf-8").splitlines()[: case.lines]
        bleu = BLEU(tokenize="none", force=True)
        quality = {
            who: bleu.corpus_score(one.ask(wanted="found")["found"], [expected]).score
            for who, one in contenders.items()
        }
    operations = contenders["ours"].ask(wanted="operations")["operations"]
    return {
        "case": case.name,
        "unit": "lines/s",
        **speeds,
        "peer": name,
        "ratio": speeds["ours"] / speeds["theirs"],
        "quality": quality,
        "peak_mb": {who: measure.finish(one.process)[1] for who, one in contenders.items()},
        "share_of_limit": operations / len(lines) * speeds["ours"] / limit,
    }


def run(data: Path) -> dict:
    measure.small_model(data)
    measure.finish(measure.start("-m", "benchmarks.translate", data))
    limit = measure.product_limit("int8")
    rows = [compare(case, data, limit) for case in CASES if measure.WANTED.search(case.name)]
    return {"ratio": rows[0]["ratio"], "rows": rows}


def make_models(data: Path) -> None:
    """The untrained models, and CTranslate2's copies of all three."""
    import torch

    from benchmarks.ctranslate2_model import convert
    from padless import Tokenizer, checkpoint
    from padless.torch import Transformer, save

    torch.manual_seed(0)
    home = measure.HOME / ".models"
    texts = [line for path in sorted(data.glob("wmt14/*")) for line in path.read_text("utf-8").splitlines()]
    for name, words, shape in (
        ("untrained-small", measure.VOCAB_SIZE, measure.SMALL),
        ("untrained-base", 32_000, {}),
    ):
        save(
            Transformer(words, norm_first=True, **shape),
            home / name,
            Tokenizer.train(texts, words),
            overwrite=True,
        )
    for name in "small", "untrained-small", "untrained-base":
        convert(checkpoint.read(home / name), home / f"{name}-ctranslate2")


if __name__ == "__main__":
    make_models(Path(sys.argv[1]))
