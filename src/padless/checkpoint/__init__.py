"""A model is a folder: `config.json`, `model.safetensors` and `tokenizer.json`. Nothing is pickled."""

from padless.checkpoint.format import (
    COMMITTED,
    CONFIG,
    FILES,
    INTERRUPTED,
    KINDS,
    TOKENIZER,
    UNFINISHED,
    WEIGHTS,
    WORKSPACE,
    Checkpoint,
    Config,
    Folder,
    damaged,
    is_unfinished,
)
from padless.checkpoint.reading import is_ours, read
from padless.checkpoint.writing import check_destination, finish_saving, not_ours, replaced_part, save, write

__all__ = [
    "COMMITTED",
    "CONFIG",
    "FILES",
    "INTERRUPTED",
    "KINDS",
    "TOKENIZER",
    "UNFINISHED",
    "WEIGHTS",
    "WORKSPACE",
    "Checkpoint",
    "Config",
    "Folder",
    "check_destination",
    "damaged",
    "finish_saving",
    "is_ours",
    "is_unfinished",
    "not_ours",
    "read",
    "replaced_part",
    "save",
    "write",
]
