"""The commands that train a model."""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import padless
from padless.cli.shared import AsJson, Device, Encoding, Label, Strict, Text, Threads, show, with_options
from padless.errors import PadlessError

app = Typer(
    help="Train a model. Its size and recipe follow from the data and the budget. With no budget, training "
    "ends when validation stops improving. Ctrl-C saves the model and stops; --resume carries on.",
    no_args_is_help=True,
)

Valid = Annotated[Path | None, Option(metavar="FILE", help="[default: held out of training]")]


def training_options(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to save the model in.")],
    minutes: Annotated[float | None, Option(help="Wall time for the whole command.")] = None,
    steps: Annotated[int | None, Option(help="A budget that repeats exactly.")] = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Fine-tune this folder or Hugging Face model.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model in the --out folder.")] = False,
    resume: Annotated[
        bool, Option("--resume", help="Carry on the run in --out, with a larger budget if given.")
    ] = False,
    save_minutes: Annotated[float | None, Option(help="Between saves. [default: 3]")] = None,
    tensorboard: Annotated[Path | None, Option(metavar="DIR", help="Write its events here.")] = None,
    seed: Annotated[int | None, Option(help="[default: 0]")] = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Settings; options here win.")] = None,
    d_model: Annotated[int | None, Option(help="The width of each token's vector.")] = None,
    d_ff: Annotated[int | None, Option(help="The width inside the feed-forward layers.")] = None,
    num_heads: int | None = None,
    encoder_layers: int | None = None,
    decoder_layers: int | None = None,
    positions: Annotated[str | None, Option(help="rotary, sinusoidal or learned.")] = None,
    vocab_size: Annotated[int | None, Option(help="The most subwords to learn.")] = None,
    batch_tokens: Annotated[
        int | None, Option(help="Tokens in a step; a translator counts the targets'.")
    ] = None,
    dropout: float | None = None,
    strict: Strict = False,
    encoding: Encoding = None,
    precision: Annotated[str, Option(help="auto, float32, bfloat16, int16 or int8.")] = "auto",
    device: Device = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """What every training command takes."""


def train_and_show(task: str, *inputs: object, as_json: bool, **options: object) -> None:
    began = time.time()  # before PyTorch is imported
    from padless.training.parallel import allocator, cluster
    from padless.training.state import DIVERGED

    def show_card(card: dict[str, object]) -> None:
        show({"model": str(options["out"])} | card, as_json)

    if cluster.is_launched():  # this process is then a worker, and is ours
        allocator.tune()
    model = getattr(padless, task).train(*inputs, began=began, show_card=show_card, **options)
    if model.card["ended_by"] == DIVERGED:
        raise Exit(1)


@app.command()
@with_options(training_options)
def translate(
    files: Annotated[
        list[Path], Argument(metavar="SOURCE TARGET | TABLE", help="Two line-aligned files, or one table.")
    ],
    valid: Annotated[
        tuple[Path, Path] | None, Option(metavar="SOURCE TARGET", help="[default: held out of training]")
    ] = None,
    source: Annotated[str | None, Option(metavar="COLUMN", help="The table's column of texts.")] = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="And of what they should become.")] = None,
    **options: Any,
) -> None:
    """Learn to turn each line of SOURCE into the same line of TARGET."""
    if len(files) > 2:
        raise PadlessError(f"give a source and a target file, or one table, not {len(files)} files")
    train_and_show("Translator", *files, valid=valid, source=source, target=target, **options)


@app.command()
@with_options(training_options)
def classify(
    file: Annotated[Path, Argument(help='CSV, TSV, JSON Lines, Parquet, or "label text" lines.')],
    valid: Valid = None,
    text: Text = None,
    label: Label = None,
    **options: Any,
) -> None:
    """Learn a label for each text, or for each pair of texts."""
    train_and_show("Classifier", file, valid=valid, text=text, label=label, **options)


@app.command()
@with_options(training_options)
def tag(
    file: Annotated[Path, Argument(help="CoNLL: a word and its tag on each line.")],
    valid: Valid = None,
    **options: Any,
) -> None:
    """Learn to find entities, such as names and places."""
    train_and_show("Tagger", file, valid=valid, **options)
