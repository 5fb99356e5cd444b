"""BLEU and chrF, as sacreBLEU defines them."""

from typing import Literal

import regex
from sacrebleu.metrics import BLEU, CHRF

from padless.data.tokens.scripts import UNSPACED
from padless.model.settings import check_choice

Tokenize = Literal["13a", "none", "intl", "char", "zh"]  # those that download and install nothing

LINES_TO_JUDGE_A_SCRIPT = 2000
HAN_IN_CHINESE = 0.9  # of its characters, at least; Japanese has far more kana than the rest


class Scorer:
    def __init__(self, tokenize: str | None = None) -> None:
        """With no `tokenize`, BLEU's tokenizer follows the script of the references."""
        if tokenize is not None:
            check_choice("tokenize", tokenize, Tokenize)
        self.tokenize = tokenize

    def score(self, found: list[str], references: list[list[str]]) -> dict[str, float | str]:
        """`references` holds one or more translations of all the lines."""
        metrics = {"bleu": self._bleu(references), "chrf": CHRF()}
        scores: dict[str, float | str] = {
            name: round(metric.corpus_score(found, references).score, 2) for name, metric in metrics.items()
        }
        signatures = {f"{name}_signature": str(metric.get_signature()) for name, metric in metrics.items()}
        return scores | signatures | {"lines": len(found)}

    def _bleu(self, references: list[list[str]]) -> BLEU:
        tokenize = self.tokenize or tokenizer_for(references[0])
        bleu = BLEU(tokenize=tokenize, force=True)
        for lines in references:
            if all(len(bleu.tokenizer(line).split()) < bleu.max_ngram_order for line in lines):
                # With no four words in a row to match, even an exact translation would score 0.
                return BLEU(tokenize=tokenize, force=True, effective_order=True)
        return bleu


def tokenizer_for(lines: list[str]) -> Tokenize:
    """Words where spaces mark them, and otherwise characters."""
    text = "\n".join(lines[:: len(lines) // LINES_TO_JUDGE_A_SCRIPT + 1])
    unspaced = len(regex.findall(f"[{UNSPACED}]", text))
    spaced_words = len(regex.findall(rf"[\p{{L}}\p{{M}}--[{UNSPACED}]]+", text, regex.VERSION1))
    if unspaced <= spaced_words:
        return "13a"
    return "zh" if len(regex.findall(r"\p{Han}", text)) >= HAN_IN_CHINESE * unspaced else "char"
