"""The embedder that users hold."""

from typing import Any

import numpy as np

from padless.data.files.lines import File
from padless.data.files.vectors import write_vectors
from padless.data.tables.rows import NUMBER
from padless.data.texts.columns import Columns
from padless.data.texts.inputs import Inputs, Source
from padless.data.texts.labelled import read_labelled
from padless.errors import PadlessError
from padless.tasks.encoding.model import EncoderModel


class Embedder(EncoderModel):
    """Its verbs take texts in any form that `Inputs` does, and `text` names a table's column."""

    verb = "embed"

    def embed(
        self, texts: Source, *, text: Columns = None, encoding: str | None = None, strict: bool = False
    ) -> np.ndarray:
        """(texts, width) in float32, or one vector for one string."""
        found = self.all_outputs(list(Inputs.to_run(texts, text, encoding).strings(self.verb)), strict)
        return found[0] if isinstance(texts, str) else found

    def embed_file(
        self,
        file: Source,
        out: File,
        *,
        text: Columns = None,
        encoding: str | None = None,
        strict: bool = False,
    ) -> int:
        """Write an `.npy` with a row for each line, or for each row of a table. Gives their number."""
        inputs = Inputs(file, text, encoding).single(self.verb)
        return write_vectors(self.outputs((texts for _, texts in inputs.blocks()), strict), self.width, out)

    def evaluate(
        self,
        source: Source,
        scores: Source = None,
        *,
        text: Columns = None,
        label: str | None = None,
        encoding: str | None = None,
        strict: bool = False,
    ) -> dict[str, Any]:
        """Spearman's correlation of cosines with given scores, on a table or on pairs and their scores."""
        data = read_labelled(
            source, scores, text=text, label=label, encoding=encoding, strict=strict, pairs=True
        )
        for pair, score, line in zip(data.texts, data.labels, data.lines, strict=True):
            if isinstance(pair, str) or not NUMBER.fullmatch(score):
                raise PadlessError(
                    f"{data.name}, line {line}: an embedder is scored on two texts and a number. Name their "
                    "columns with --text, twice, and --label."
                )
        given = np.array([float(score.replace(",", ".")) for score in data.labels])
        if given.min() == given.max():
            raise PadlessError(
                f"{data.name}: every score is {given[0]:g}, so there is nothing to correlate with"
            )
        first, second = (
            self.embed(side, strict=strict).astype(np.float64) for side in zip(*data.texts, strict=True)
        )
        cosines = (first * second).sum(1) / (np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1))
        spearman = np.corrcoef(_ranks(cosines), _ranks(given))[0, 1]
        return {
            "spearman": round(float(spearman), 4),
            "pairs": len(data),
            "precision": self.machine.precision,
        }


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ties share the mean of their ranks."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[group]
