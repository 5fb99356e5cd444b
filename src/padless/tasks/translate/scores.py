"""BLEU and chrF, as sacreBLEU defines them."""

from typing import Any, Literal

from sacrebleu.metrics import BLEU, CHRF

from padless.core.settings import check_choice

Tokenize = Literal["13a", "none", "intl", "char", "zh"]  # those that download and install nothing


class Scorer:
    def __init__(self, tokenize: str) -> None:
        check_choice("tokenize", tokenize, Tokenize)
        self.metrics = {"bleu": BLEU(tokenize=tokenize, force=True), "chrf": CHRF()}

    def score(self, found: list[str], references: list[list[str]]) -> dict[str, Any]:
        scores = {
            name: round(metric.corpus_score(found, references).score, 2)
            for name, metric in self.metrics.items()
        }
        signatures = {
            f"{name}_signature": str(metric.get_signature()) for name, metric in self.metrics.items()
        }
        return scores | signatures | {"lines": len(found)}
