"""The commands that use a model."""

from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import padless
from padless.cli.shared import AsJson, Device, Encoding, Model, Precision, Strict, Threads, show
from padless.data.lines import read_blocks

Beam = Annotated[int, Option(help="How many translations to keep in the running; 1 is greedy.")]
LengthPenalty = Annotated[float, Option(help="Higher favours longer output.")]


def translate(
    model: Model,
    file: Annotated[Path | None, Argument(help="One text a line. [default: standard input]")] = None,
    beam: Beam = 5,
    length_penalty: LengthPenalty = 1.0,
    strict: Strict = False,
    encoding: Encoding = None,
    precision: Precision = "auto",
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Translate text: one line out for each line in."""
    file = None if file == Path("-") else file
    blocks = read_blocks(file, encoding)
    first = [] if file is None else next(blocks, [])  # a bad file is refused before the model loads
    translator = padless.load(model, precision=precision, device=device, threads=threads)
    options = {"beam": beam, "length_penalty": length_penalty, "strict": strict}
    for lines in translator.translate_blocks(chain([first], blocks), **options):  # type: ignore[arg-type]
        print("".join(" ".join(line.splitlines()) + "\n" for line in lines), end="", flush=True)


def evaluate(
    model: Model,
    files: Annotated[
        list[Path], Argument(help="The source, then one or more references.", show_default=False)
    ],
    tokenize: Annotated[
        str, Option(help="BLEU's tokeniser: 13a, intl, char, zh, or none if tokenised.")
    ] = "13a",
    beam: Beam = 5,
    length_penalty: LengthPenalty = 1.0,
    strict: Strict = False,
    encoding: Encoding = None,
    precision: Precision = "auto",
    device: Device = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Score a translator with sacreBLEU's BLEU and chrF."""
    translator = padless.load(model, precision=precision, device=device, threads=threads)
    scores = translator.evaluate(
        *files, tokenize=tokenize, encoding=encoding, beam=beam, length_penalty=length_penalty, strict=strict
    )
    show(scores, as_json)


def info(
    model: Annotated[str | None, Argument(help="A model's folder. [default: this machine]")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's card, or the fast paths that this machine gets."""
    if model is None:
        from padless.torch.machine import describe

        show(describe(), as_json)
    else:
        from padless.core import checkpoint

        config = checkpoint.read(model).config
        show(
            {"kind": config.kind, "settings": config.settings, "task": config.task} | config.training, as_json
        )
