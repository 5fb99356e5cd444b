"""What a model attends to in one text: the weights, and which of them to draw."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from math import ceil, sqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from padless.data.files.lines import File
from padless.data.texts.in_memory import Text
from padless.data.texts.inputs import Inputs, Source
from padless.data.texts.pairs import tidy
from padless.errors import PadlessError, notify
from padless.plots.destination import picture_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TOKENS = 128  # on a side of a map
MOST_CELLS = 300_000  # in one picture, which is then about 6,000 pixels square
PARTS = {
    "encoder": "Rows: each token of the text. Columns: the tokens it looks at.",
    "decoder": "Rows: the token being written. Columns: the earlier ones.",
    "cross": "Rows: the token being written. Columns: the source it looks at.",
}


@dataclass
class Attention:
    """Each dictionary has the part "encoder", and for a translator "decoder" and "cross" too."""

    weights: dict[str, np.ndarray] = field(repr=False)  # (layers, heads, queries, keys); a row sums to 1
    queries: dict[str, list[str]]  # the tokens that look
    keys: dict[str, list[str]]  # and those that are looked at
    translation: str | None = None

    @cached_property
    def figure(self) -> Any:
        """Every part, layer and head."""
        return self.plot()

    def plot(
        self,
        file: File | None = None,
        *,
        part: str | None = None,
        layer: int | None = None,
        head: int | None = None,
        average: bool = False,
    ) -> "Figure":
        """A matplotlib figure, saved to `file`. Layers and heads count from 1; `average` is over heads."""
        from padless.plots.attention import Grid, draw_attention  # matplotlib is slow to import

        path = None if file is None else picture_path(file)
        chosen = self._chosen(part, layer, head)
        if average and head is not None:
            raise PadlessError("choose one head or their average, not both")
        if not average and head is None and sum(weights.size for weights in chosen.values()) > MOST_CELLS:
            notify(
                "the heads are too many to draw at this length, so each layer's are averaged. "
                "To see them apart, choose a part, a layer or a head."
            )
            average = True
        grids = []
        for name, weights in chosen.items():
            weights = weights.mean(1, keepdims=True) if average else weights
            layers, heads = weights.shape[:2]
            maps = {
                f"layer {layer or row + 1}, " + ("mean of heads" if average else f"head {head or n + 1}"): one
                for row in range(layers)
                for n, one in enumerate(weights[row])
            }
            columns = heads if min(layers, heads) > 1 else max(min(len(maps), 4), ceil(sqrt(len(maps))))
            title = f"{name.capitalize()} attention"
            grids.append(Grid(title, PARTS[name], maps, columns, self.queries[name], self.keys[name]))
        return draw_attention(grids, path)

    def _repr_png_(self) -> bytes:
        return self.figure._repr_png_()

    def _chosen(self, part: str | None, layer: int | None, head: int | None) -> dict[str, np.ndarray]:
        if part not in (None, *self.weights):
            raise PadlessError(f"this model has no part {part!r}, only {', '.join(self.weights)}")
        parts = {name: weights for name, weights in self.weights.items() if part in (None, name)}
        for axis, (noun, number) in enumerate({"layer": layer, "head": head}.items()):
            if number is not None:
                most = max(weights.shape[axis] for weights in parts.values())
                if number not in range(1, most + 1):
                    raise PadlessError(f"{noun} must be from 1 to {most}, not {number!r}")
                # An encoder may have layers that its decoder lacks.
                parts = {
                    name: w.take([number - 1], axis) for name, w in parts.items() if number <= w.shape[axis]
                }
        return parts


def only_input(given: Source, noun: str = "text") -> Text:
    """The one text or pair that is given. Two strings are a pair."""
    is_pair = isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], str)
    found = list(islice(Inputs.to_run([given] if is_pair else given, role=noun), 2))
    if len(found) != 1:
        raise PadlessError(f"attention is shown for one {noun} at a time")
    return found[0]


def tidied(text: Text, noun: str) -> str:
    if not isinstance(text, str):
        raise PadlessError(f"attention is shown for one {noun} at a time. Put it in quotes.")
    if not (text := tidy(text)):
        raise PadlessError(f"the {noun} is blank, so there is no attention to show")
    return text


def check_drawable(noun: str, tokens: int, longest: int | None) -> None:
    """`longest` is the model's own limit."""
    if tokens > (most := min(MOST_TOKENS, longest or MOST_TOKENS)):
        raise PadlessError(
            f"the {noun} has {tokens:,} tokens, and attention is shown for at most {most}. Shorten it."
        )
