"""The command that draws what a model attends to."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from padless.cli.calling import call, load_for, machine_options
from padless.cli.shared import Model, with_options
from padless.plots.destination import picture_path


@with_options(machine_options)
def attention(
    model: Model,
    text: Annotated[str, Argument(help="Up to 128 tokens.", show_default=False)],
    out: Annotated[Path, Option(metavar="FILE.png", help="Or .svg or .pdf.")],
    second: Annotated[str | None, Argument(help="For a classifier of pairs.", show_default=False)] = None,
    target: Annotated[
        str | None, Option(help="The translation to draw. [default: the model's own, which is printed]")
    ] = None,
    part: Annotated[str | None, Option(help="encoder, decoder or cross. [default: all]")] = None,
    layer: Annotated[int | None, Option(help="Counted from 1. [default: all]")] = None,
    head: Annotated[int | None, Option(help="Counted from 1. [default: all]")] = None,
    average: Annotated[bool, Option("--average", help="Draw the mean of each layer's heads.")] = False,
    **machine: Any,
) -> None:
    """Draw what each layer and head attends to in a text."""
    out = picture_path(out)
    loaded = load_for(None, model, [], machine)
    found = call(loaded, "attention", [text if second is None else (text, second)], {"target": target})
    found.plot(out, part=part, layer=layer, head=head, average=average)
    if found.translation is not None and target is None:
        print(found.translation)
