"""All that a model's configs say of it. A plan is made, or refused, before any weights are fetched."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from padless.pretrained.keys import Json
from padless.pretrained.vocabularies import Vocabulary

Weights = dict[str, np.ndarray]
Parts = dict[str, str]  # our name for each part that has weights, and theirs. "#" is a layer's number
Edit = Callable[[Weights, Mapping[str, np.ndarray]], None]  # changes our weights, and may read theirs


@dataclass(kw_only=True)
class Plan:
    kind: str  # of padless model
    settings: Json  # its constructor's arguments
    vocabulary: Vocabulary
    prefix: str  # before the names of all but the head's weights, in some checkpoints
    parts: Parts
    task: Json = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)  # for what renaming cannot do

    def each_part(self) -> Iterator[tuple[str, str]]:
        """Our name and theirs, with the layers numbered."""
        for ours, theirs in self.parts.items():
            stack = ours.partition(".")[0]
            for number in map(str, range(self.settings[f"{stack}_layers"] if "#" in ours else 1)):
                yield ours.replace("#", number), theirs.replace("#", number)

    def skip_positions(self, count: int) -> None:
        """For a family whose first token does not take the first row of its position tables."""

        def edit(ours: Weights, theirs: Mapping[str, np.ndarray]) -> None:
            ours |= {name: table[count:] for name, table in ours.items() if name.endswith("positions.weight")}

        self.edits.append(edit)


def layers(ours: str, theirs: str, parts: Parts) -> Parts:
    return {f"{ours}.layers.#.{our}": f"{theirs}.#.{their}" for our, their in parts.items()}


def attention(ours: str, theirs: str, query: str, key: str, value: str, out: str) -> Parts:
    parts = {"query": query, "key": key, "value": value, "out": out}
    return {f"{ours}.{our}": f"{theirs}.{their}" for our, their in parts.items()}
