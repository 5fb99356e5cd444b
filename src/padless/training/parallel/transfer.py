"""A job, or a finished model, as open files that another process can map. Nothing is pickled."""

from collections.abc import Sequence
from typing import IO

import msgspec
import numpy as np

from padless.checkpoint import Checkpoint, Config
from padless.data.files.arrays import ArrayStore, Place, map_file
from padless.training.trainer import Job, TrainerSettings


class _Index(msgspec.Struct):
    """The last of the files, which says what the others hold."""

    config: Config
    tokenizer: str | None
    target_tokenizer: str | None
    weights: dict[str, Place]
    settings: TrainerSettings | None = None  # None for a finished model
    train: dict[str, Place] = {}
    valid: dict[str, Place] = {}


def to_files(sent: Job | Checkpoint, store: ArrayStore) -> list[IO[bytes]]:
    """Arrays that the store has mapped are not written again."""
    model = sent.start if isinstance(sent, Job) else sent
    weights = store.put({name: np.asarray(weight, np.float32) for name, weight in model.weights.items()})
    index = _Index(model.config, model.tokenizer, model.target_tokenizer, weights)
    if isinstance(sent, Job):
        index.settings, index.train, index.valid = sent.settings, store.put(sent.train), store.put(sent.valid)
    file = store.new_file()
    file.write(msgspec.json.encode(index))
    file.flush()
    return [*store.files, file]


def from_files(files: Sequence[IO[bytes]]) -> Job | Checkpoint:
    *contents, text = map(map_file, files)
    index = msgspec.json.decode(text[:], type=_Index)
    weights = {name: place.view(contents).copy() for name, place in index.weights.items()}
    model = Checkpoint(index.config, weights, index.tokenizer, index.target_tokenizer)
    if index.settings is None:
        return model
    train = {name: place.view(contents) for name, place in index.train.items()}
    valid = {name: place.view(contents) for name, place in index.valid.items()}
    return Job(index.settings, model, train, valid)
