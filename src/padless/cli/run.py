"""The commands that use a model."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from padless.cli.calling import call, load_for, machine_options, take_options
from padless.cli.series_options import series_options
from padless.cli.shared import (
    AsJson,
    Encoding,
    Label,
    Model,
    Strict,
    Text,
    show,
    with_options,
)

Beam = Annotated[
    int | None, Option(help="Translations kept in the running; 1 is greedy. [default: 5, or the model's]")
]
LengthPenalty = Annotated[
    float | None, Option(help="Higher favours longer output. [default: 1, or the model's]")
]
Input = Annotated[Path | None, Argument(help="One text a line, or a table. [default: standard input]")]


def _or_standard_input(file: Path | None) -> Path | None:
    return None if file == Path("-") else file


def input_options(
    file: Input = None, text: Text = None, strict: Strict = False, encoding: Encoding = None
) -> None:
    """What every command that reads lines or a table takes."""


def _load_with_input(verb: str, model: str, file: Path | None, **options: Any) -> tuple[Any, dict[str, Any]]:
    """The model, and the arguments that say what it is to read."""
    reading = {name: options.pop(name) for name in ("text", "strict", "encoding")}
    return load_for(verb, model, [file := _or_standard_input(file)], options), reading | {"file": file}


@with_options(input_options, machine_options)
def translate(model: Model, beam: Beam = None, length_penalty: LengthPenalty = None, **options: Any) -> None:
    """Translate text: one line out for each line in. A table keeps its other columns."""
    translator, reading = _load_with_input("translate", model, **options)
    translator.translate_file(beam=beam, length_penalty=length_penalty, **reading)


@with_options(input_options, machine_options)
def classify(model: Model, **options: Any) -> None:
    """Give each text a label and its probability. A table keeps its other columns."""
    classifier, reading = _load_with_input("classify", model, **options)
    classifier.classify_file(**reading)


@with_options(input_options, machine_options)
def tag(model: Model, **options: Any) -> None:
    """Find the entities in each text, as JSON Lines. No text is ever cut."""
    tagger, reading = _load_with_input("tag", model, **options)
    call(tagger, "tag_file", [reading.pop("file")], reading)


@with_options(input_options, machine_options)
def embed(
    model: Model,
    out: Annotated[Path, Option(metavar="FILE.npy", help="Gets a row for each text, in order.")],
    **options: Any,
) -> None:
    """Turn each text into a vector."""
    embedder, reading = _load_with_input("embed", model, **options)
    rows = embedder.embed_file(out=out, **reading)
    print(f"Wrote {rows:,} vectors of width {embedder.width} to {out}", file=sys.stderr)


def scoring_options(
    text: Text = None,
    label: Label = None,
    source: Annotated[
        str | None, Option(metavar="COLUMN", help="A translator's texts; --target names its references.")
    ] = None,
    tokenize: Annotated[
        str | None, Option(help="BLEU's tokenizer: 13a, intl, char, zh or none. [default: by the script]")
    ] = None,
    beam: Beam = None,
    length_penalty: LengthPenalty = None,
) -> None:
    """What `evaluate` takes for a model of text."""


@with_options(scoring_options, series_options, machine_options)
def evaluate(
    model: Model,
    files: Annotated[
        list[Path], Argument(help="The labelled file; for a translator, the source and references.")
    ],
    strict: Strict = False,
    encoding: Encoding = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Score a model: BLEU and chrF, accuracy and macro F1, entity F1, Spearman's, or a backtest."""
    loaded = load_for(None, model, files, take_options(options, machine_options))
    show(call(loaded, "evaluate", files, options | {"strict": strict, "encoding": encoding}), as_json)


def info(
    model: Annotated[
        str | None, Argument(help="A folder or a Hugging Face name. [default: this machine]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's task, data and scores (--json has all), or the fast paths that this machine gets."""
    if model is None:
        from padless.runtime import machine

        show(machine.describe(), as_json)
    else:
        from padless.tasks.description import describe, summary

        whole = describe(model)
        show(whole if as_json else summary(whole), as_json)
