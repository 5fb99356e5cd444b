"""Cutting lines into pieces like those that a model learned from."""

import re
from collections.abc import Sequence

import sentencex

# Rules differ in their abbreviations: "am 3. Mai" is one sentence in German and two in English.
LANGUAGES = "en", "de", "fr", "es", "it", "nl", "pt", "pl", "da", "fi", "ru", "uk", "el"
SENTENCE_END = re.compile(r"[.!?…。！？؟।۔։።][\s\"'”’“»«)\]」』]*$")
PAUSES = re.compile(r"(?<=[,;:])\s|(?<=[，、；])"), re.compile(r"\s")


def choose_sentence_rules(sample: Sequence[str]) -> str | None:
    """For single sentences of prose, the language whose rules split the fewest; for other texts, None."""
    if sum(bool(SENTENCE_END.search(text)) for text in sample) < 0.5 * len(sample):
        return None
    split = {rules: sum(len(split_sentences(text, rules)) > 1 for text in sample) for rules in LANGUAGES}
    rules = min(split, key=split.__getitem__)
    return rules if split[rules] <= 0.1 * len(sample) else None


def split_sentences(line: str, rules: str | None) -> list[str]:
    pieces = [line] if rules is None else sentencex.segment(rules, line)
    return [stripped for piece in pieces if (stripped := piece.strip())]


def halve(text: str) -> list[str]:
    """Near the middle: at a comma if there is one, else at a space, else anywhere."""
    middle = len(text) // 2
    for pause in PAUSES:
        if places := [found.start() for found in pause.finditer(text, middle // 2, middle + middle // 2 + 1)]:
            middle = min(places, key=lambda place: abs(place - len(text) // 2))
            break
    return [stripped for half in (text[:middle], text[middle:]) if (stripped := half.strip())]


def join_sentences(sentences: Sequence[str]) -> str:
    """With spaces, but for scripts whose full stop holds its own."""
    return "".join(
        text if text.endswith(("。", "！", "？")) else f"{text} " for text in sentences if text
    ).strip()
