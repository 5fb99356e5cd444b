"""The commands that train a model."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import padless
from padless.cli.shared import AsJson, Device, Encoding, Strict, Threads, show

app = Typer(
    help="Train a model. Its size and recipe follow from the data and the budget.", no_args_is_help=True
)

INTERRUPTED = 130  # the shell's status for Ctrl-C


@app.command()
def translate(
    source: Annotated[Path, Argument(help="One text a line.", show_default=False)],
    target: Annotated[Path, Argument(help="What each of those lines should become.", show_default=False)],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to save the model in.")],
    valid: Annotated[
        tuple[Path, Path] | None,
        Option(metavar="SOURCE TARGET", help="[default: pairs held out of training]"),
    ] = None,
    minutes: Annotated[float | None, Option(help="Wall time for the whole command.")] = None,
    steps: Annotated[int | None, Option(help="A budget that repeats exactly.")] = None,
    start_from: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Go on from this model.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model in the --out folder.")] = False,
    seed: Annotated[int | None, Option(help="[default: 0]")] = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Settings; options here win.")] = None,
    d_model: Annotated[int | None, Option(help="The width of each token's vector.")] = None,
    d_ff: Annotated[int | None, Option(help="The width inside the feed-forward layers.")] = None,
    num_heads: int | None = None,
    encoder_layers: int | None = None,
    decoder_layers: int | None = None,
    positions: Annotated[str | None, Option(help="rotary, sinusoidal or learned.")] = None,
    vocab_size: Annotated[int | None, Option(help="The most subwords to learn.")] = None,
    batch_tokens: Annotated[int | None, Option(help="Target tokens in a step.")] = None,
    dropout: float | None = None,
    strict: Strict = False,
    encoding: Encoding = None,
    precision: Annotated[str, Option(help="auto, float32 or bfloat16.")] = "auto",
    device: Device = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Learn to turn each line of SOURCE into the same line of TARGET.

    With no budget, training ends when validation stops improving. Ctrl-C ends it early and saves the model.
    """
    options = {name: value for name, value in locals().items() if name not in ("source", "target", "as_json")}
    began = time.time()  # before PyTorch is imported
    card = padless.Translator.train(source, target, began=began, **options).card
    show({"model": str(out)} | card, as_json)
    if card["ended_by"] == "an interrupt":
        raise Exit(INTERRUPTED)
