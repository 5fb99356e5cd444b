"""What line breaks and wide gaps mean: the end of an item in a list, or only of a line of wrapped prose."""

import unicodedata
from typing import NamedTuple

import regex

BREAK = regex.compile(r"(?<!\s)(?=\s*?[\t\n\v\f\r\x85\u2028\u2029]|\s{3})\s+")  # three spaces part columns
WRAP = regex.compile(r" *(?:\r\n|\n|\r) *")
BLANK_LINE = regex.compile(r"\n\s*\n|\r\s*\r|[\f\u2029]")
# The full stop of an initial, or of a short title such as "St.", ends nothing.
ENDING = regex.compile(r"(?r)(?<!\b\p{Lu}\p{Ll}?(?=\.))[\p{Sentence_Terminal}:：][\p{Pe}\p{Pf}\"']*$")
FULL_STOP = regex.compile(r"\p{Sentence_Terminal}(?![A-Za-z0-9])")
BULLET = regex.compile(r"[-*•–·]\s|\d+[.)]\s")
NARROWEST_PROSE = 30  # columns
FULL_LINE = 0.8  # of the next line's width: proportional type wraps unevenly


class Passage(NamedTuple):
    """A stretch of a text that is read as one."""

    start: int  # in the whole text
    text: str
    breaks: list[int]  # places in the passage that no entity runs across


def passages_of(text: str) -> list[Passage]:
    """Each line and each cell is one, unless a sentence plainly goes on in the next."""
    if text.isprintable() and "   " not in text:  # most have no break, and this is far quicker to see
        return [Passage(0, text, [])]
    gaps = list(BREAK.finditer(text))
    starts, ends = [0, *(gap.end() for gap in gaps)], [*(gap.start() for gap in gaps), len(text)]
    lines = [text[start:end] for start, end in zip(starts, ends, strict=True)]
    wraps = _wraps(lines, [gap[0] for gap in gaps])
    passages, start = [], 0
    breaks: list[int] = []
    for gap, is_wrap, line, following in zip(gaps, wraps, lines, lines[1:], strict=False):
        if is_wrap:
            continue
        if _goes_on(line, gap[0], following):
            breaks.append(gap.end() - start)
        else:
            passages.append(Passage(start, text[start : gap.start()], breaks))
            start, breaks = gap.end(), []
    return [*passages, Passage(start, text[start:], breaks)]


def _wraps(lines: list[str], gaps: list[str]) -> list[bool]:
    """Which gaps only wrap prose: there, full lines lead on to the end of a sentence, as a list's do not."""
    wraps = [False] * len(lines)
    for n in reversed(range(len(gaps))):
        line, following = lines[n], lines[n + 1]
        if WRAP.fullmatch(gaps[n]) and not ENDING.search(line) and not BULLET.match(following):
            leads_to_an_end = wraps[n + 1] or bool(FULL_STOP.search(following))
            wraps[n] = leads_to_an_end and _is_full(line, following)
    return wraps[:-1]


def _is_full(line: str, following: str) -> bool:
    width, next_word = _width(line), following.partition(" ")[0]
    return width >= NARROWEST_PROSE and width + 1 + _width(next_word) >= FULL_LINE * _width(following)


def _width(line: str) -> int:
    if line.isascii():
        return len(line)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in line)


def _goes_on(line: str, gap: str, following: str) -> bool:
    """A word in lower case beside the gap shows a sentence, whose parts need each other as context."""
    if BLANK_LINE.search(gap) or ENDING.search(line):
        return False
    return line.rpartition(" ")[2].islower() or following[:1].islower()
