"""What a model's folder holds."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from padless.errors import PadlessError
from padless.model import settings

FORMAT = 1
CONFIG, WEIGHTS, TOKENIZER = "config.json", "model.safetensors", "tokenizer.json"
TARGET_TOKENIZER = "target_tokenizer.json"
FILES = CONFIG, WEIGHTS, TOKENIZER, TARGET_TOKENIZER
# A save counts from the moment its finished files are renamed to this folder; they then move up one by one.
COMMITTED = ".padless-saved"
UNFINISHED = ".padless-saving-"
WORKSPACE = ".padless-run"  # a run's lock starts with this name, and version 0.1 kept a run's texts there
RUN_FILES = "training-state.safetensors", "training-metrics.jsonl", "training-curves.png"
INTERRUPTED = "an interrupt"

KINDS: dict[str, type[settings.Settings]] = {
    "MultiHeadAttention": settings.AttentionSettings,
    "FeedForward": settings.FeedForwardSettings,
    "TokenEmbedding": settings.EmbeddingSettings,
    "EncoderLayer": settings.EncoderLayerSettings,
    "DecoderLayer": settings.DecoderLayerSettings,
    "Encoder": settings.EncoderSettings,
    "Decoder": settings.DecoderSettings,
    "Transformer": settings.TransformerSettings,
    "SeriesEncoder": settings.SeriesEncoderSettings,
    "TextEncoder": settings.TextEncoderSettings,
}

Folder = str | os.PathLike[str]


class Config(msgspec.Struct, kw_only=True):
    padless_format: int = FORMAT
    kind: str  # the layer's class
    settings: dict[str, Any]  # its constructor's arguments
    special_tokens: dict[str, int] = {}
    has_target_tokenizer: bool = False
    task_name: str | None = None  # the command that runs it; left out, it follows from the layer
    task: dict[str, Any] = {}  # how the model is put to work; each task reads its own keys
    training: dict[str, Any] = {}  # the recipe, the data's size and the scores
    checksums: dict[str, int] = {}  # the CRC-32 of each other file, so that damage or a swap is noticed

    @classmethod
    def of(cls, layer: object) -> "Config":
        own = getattr(layer, "settings", None)
        for name, kind in KINDS.items():
            if isinstance(own, kind) and type(own) is kind:
                return cls(kind=name, settings=asdict(own))
        raise PadlessError(f"cannot save a {type(layer).__name__}; padless saves {', '.join(KINDS)}")


@dataclass
class Checkpoint:
    config: Config
    weights: dict[str, np.ndarray]  # float32, named by attribute; a linear layer's is (outputs, inputs)
    tokenizer: str | None = None  # the text of tokenizer.json
    target_tokenizer: str | None = None  # where targets are cut into the same tokens by other rules

    @property
    def settings(self) -> Any:
        return KINDS[self.config.kind](**self.config.settings)

    @property
    def task_name(self) -> str | None:
        """None for a bare layer, which serves no task."""
        if self.config.task_name is not None:
            return self.config.task_name
        match self.settings:
            case settings.TransformerSettings():
                return "translate"
            case settings.TextEncoderSettings(pooling="none", labels=labels):
                return "tag" if labels else None
            case settings.TextEncoderSettings(labels=labels):
                return "classify" if labels else "embed"
            case settings.SeriesEncoderSettings() if self.config.task:
                return "forecast"
        return None

    def check_fits(self, shapes: Mapping[str, tuple[int, ...]], folder: Folder) -> None:
        """Refuse weights that are not those of the layer that the config describes."""
        for name in sorted(self.weights.keys() | shapes.keys()):
            self.check_shape(name, shapes.get(name), folder)

    def check_shape(self, name: str, wanted: tuple[int, ...] | None, folder: Folder) -> None:
        found = self.weights[name].shape if name in self.weights else "missing"
        if found != wanted:
            raise damaged(Path(folder) / WEIGHTS, f"{name} is {found}, but {CONFIG} asks for {wanted}")


def is_unfinished(card: Mapping[str, Any]) -> bool:
    """Whether the run that saved a model can be resumed."""
    return "given" in card and card["ended_by"] in (None, INTERRUPTED)


def damaged(path: Folder, cause: object) -> PadlessError:
    return PadlessError(f"{path} is damaged: {cause}. Restore the folder from a copy, or train again.")
