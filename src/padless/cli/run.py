"""The commands that use a model."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import padless
from padless.cli.shared import (
    AsJson,
    Device,
    Encoding,
    Label,
    Model,
    Precision,
    Strict,
    Text,
    Threads,
    show,
    with_options,
)
from padless.core.errors import PadlessError
from padless.data.lines import check_readable, read_blocks

Beam = Annotated[
    int | None, Option(help="Translations kept in the running; 1 is greedy. [default: 5, or the model's]")
]
LengthPenalty = Annotated[
    float | None, Option(help="Higher favours longer output. [default: 1, or the model's]")
]
Input = Annotated[Path | None, Argument(help="One text a line, or a table. [default: standard input]")]


def machine_options(precision: Precision = "auto", device: Device = None, threads: Threads = None) -> None:
    """What every command that runs a model takes."""


def load_for(verb: str | None, model: str, files: list[Path | None], machine: dict[str, Any]) -> Any:
    for file in filter(None, files):  # before a model is downloaded
        check_readable(file)
    loaded = padless.load(model, **machine)
    if verb not in (None, loaded.verb):
        raise PadlessError(f"{model} cannot {verb}. It is a model for `padless {loaded.verb}`.")
    return loaded


def _or_standard_input(file: Path | None) -> Path | None:
    return None if file == Path("-") else file


@with_options(machine_options)
def translate(
    model: Model,
    file: Annotated[Path | None, Argument(help="One text a line. [default: standard input]")] = None,
    beam: Beam = None,
    length_penalty: LengthPenalty = None,
    strict: Strict = False,
    encoding: Encoding = None,
    **machine: Any,
) -> None:
    """Translate text: one line out for each line in."""
    translator = load_for("translate", model, [file := _or_standard_input(file)], machine)
    blocks = read_blocks(file, encoding)
    for lines in translator.translate_blocks(blocks, beam=beam, length_penalty=length_penalty, strict=strict):
        print("".join(" ".join(line.splitlines()) + "\n" for line in lines), end="", flush=True)


def input_options(
    file: Input = None, text: Text = None, strict: Strict = False, encoding: Encoding = None
) -> None:
    """What every command that reads lines or a table takes."""


def _load_with_input(verb: str, model: str, file: Path | None, **options: Any) -> tuple[Any, dict[str, Any]]:
    """The model, and the arguments that say what it is to read."""
    reading = {name: options.pop(name) for name in ("text", "strict", "encoding")}
    return load_for(verb, model, [file := _or_standard_input(file)], options), reading | {"file": file}


@with_options(input_options, machine_options)
def classify(model: Model, **options: Any) -> None:
    """Give each text a label and its probability. A table keeps its other columns."""
    classifier, reading = _load_with_input("classify", model, **options)
    classifier.classify_file(**reading)


@with_options(input_options, machine_options)
def tag(model: Model, **options: Any) -> None:
    """Find the entities in each text, as JSON Lines. No text is ever cut."""
    tagger, reading = _load_with_input("tag", model, **options)
    del reading["strict"]
    tagger.tag_file(**reading)


@with_options(input_options, machine_options)
def embed(
    model: Model,
    out: Annotated[Path, Option(metavar="FILE.npy", help="Gets a row for each text, in order.")],
    **options: Any,
) -> None:
    """Turn each text into a vector."""
    embedder, reading = _load_with_input("embed", model, **options)
    rows = embedder.embed_file(out=out, **reading)
    print(f"Wrote {rows:,} vectors of width {embedder.settings.d_model} to {out}", file=sys.stderr)


@with_options(machine_options)
def evaluate(
    model: Model,
    files: Annotated[
        list[Path], Argument(help="The labelled file; for a translator, the source and references.")
    ],
    text: Text = None,
    label: Label = None,
    tokenize: Annotated[
        str | None, Option(help="BLEU's tokeniser: 13a, intl, char, zh, or none. [default: 13a]")
    ] = None,
    beam: Beam = None,
    length_penalty: LengthPenalty = None,
    strict: Strict = False,
    encoding: Encoding = None,
    as_json: AsJson = False,
    **machine: Any,
) -> None:
    """Score a model: BLEU and chrF, accuracy and macro F1, entity F1, Spearman's, or a backtest."""
    loaded = load_for(None, model, list(files), machine)
    searching = {"tokenize": tokenize, "beam": beam, "length_penalty": length_penalty}
    columns = {"text": text or None, "label": label}
    fitting = {"translate": searching, "tag": {}, "forecast": {}}.get(loaded.verb, columns)
    given = {name: value for name, value in (searching | columns).items() if value is not None}
    if stray := given.keys() - fitting.keys():
        raise PadlessError(
            f"--{stray.pop().replace('_', '-')} does not apply to a model for `padless {loaded.verb}`"
        )
    if len(files) > 1 and loaded.verb not in ("translate", "forecast"):
        raise PadlessError(f"a model for `padless {loaded.verb}` is scored on one file, not {len(files)}")
    show(
        loaded.evaluate(
            *files,
            encoding=encoding,
            **given,
            **({} if loaded.verb in ("tag", "forecast") else {"strict": strict}),
        ),
        as_json,
    )


def info(
    model: Annotated[
        str | None, Argument(help="A folder or a Hugging Face name. [default: this machine]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's task, data and scores (--json has all), or the fast paths that this machine gets."""
    if model is None:
        from padless.torch import machine

        show(machine.describe(), as_json)
    else:
        from padless.tasks.description import describe, summary

        whole = describe(model)
        show(whole if as_json else summary(whole), as_json)
