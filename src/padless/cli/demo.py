"""`padless demo`: train on made-up text, then answer lines that training never saw."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

import padless
from padless.data.texts.demo import demo_pairs

TRAINED, TESTED, SHOWN = 40_000, 500, 12


def demo(
    minutes: Annotated[float, Option(help="How long to train.")] = 0.6,
    out: Annotated[Path | None, Option(metavar="DIR", help="Keep the model in this folder.")] = None,
) -> None:
    """Teach a model to put dates and amounts in standard form, in under a minute."""
    began = time.time()
    pairs = list(demo_pairs(TRAINED + TESTED).items())
    sources, targets = zip(*pairs[TESTED:], strict=True)
    translator = padless.Translator.train(sources, targets, minutes=minutes, out=out, began=began)
    unseen, expected = zip(*pairs[:TESTED], strict=True)
    answers = translator.translate(unseen)
    print("Lines that the model has never seen:\n")
    for text, answer, right in list(zip(unseen, answers, expected, strict=True))[:SHOWN]:
        print(f"  {text:<40} -> {answer}" + ("" if answer == right else f"   (should be {right})"))
    print(f"\n{sum(map(str.__eq__, answers, expected))} of {TESTED} such lines are exactly right.")
    print("On your own files: padless train translate SOURCE TARGET --out MODEL --minutes 10")
