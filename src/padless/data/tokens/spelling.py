"""Tokens as a person reads them, whatever the vocabulary's own way of writing spaces and bytes."""

from collections.abc import Sequence
from os.path import commonprefix

import tokenizers

from padless.data.tokens.tokenizer import Tokenizer

JOINED, BLANK, INCOMPLETE = "·", "␣", "\ufffd"


def spell(tokenizer: Tokenizer, ids: Sequence[int]) -> list[str]:
    """A label for each id: "·ing" goes on with a word, and "ä (1/2)" is half of a character's bytes."""
    backend = tokenizers.Tokenizer.from_str(tokenizer.text)
    so_far = [backend.decode(list(ids[: n + 1]), skip_special_tokens=False) for n in range(len(ids))]
    text, done, was_open = so_far[-1], 0, False
    groups: list[list[str]] = []  # of the tokens that share a character
    for decoded in so_far:
        whole = len(commonprefix([decoded, text]))  # noqa: RUF071 (characters are what is compared)
        is_open = whole < len(decoded)  # it ends inside a character, which decodes as U+FFFD for now
        start, end = done, whole + is_open
        if start == end and decoded.endswith(INCOMPLETE):  # that very character, in the text itself
            start, was_open = start - 1, True
        piece = text[start:end]
        if not was_open:
            groups.append([])
        goes_on = not was_open and text[start - 1 : start].isalnum() and piece[:1].isalnum()
        label = piece.strip(" ") or BLANK
        groups[-1].append(JOINED + label if goes_on else label)
        done, was_open = whole, is_open
    return [
        label if len(group) == 1 else f"{label} ({number}/{len(group)})"
        for group in groups
        for number, label in enumerate(group, 1)
    ]
