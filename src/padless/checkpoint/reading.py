"""Opening a model's folder, and noticing damage."""

import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors

from padless.checkpoint.format import (
    COMMITTED,
    CONFIG,
    FILES,
    FORMAT,
    KINDS,
    TARGET_TOKENIZER,
    TOKENIZER,
    WEIGHTS,
    Checkpoint,
    Config,
    Folder,
    damaged,
)
from padless.checkpoint.tensors import map_tensors
from padless.errors import PadlessError
from padless.host.paths import expanded

Parsed = TypeVar("Parsed")

PADDING_TOKENS = "<pad>", "[PAD]"


def read(folder: Folder) -> Checkpoint:
    folder = expanded(folder)
    if not folder.is_dir():
        raise PadlessError(f"{folder} is not a folder. Name the folder that training saved the model in.")
    config = _read_file(folder, CONFIG, _parse_config)
    weights = _read_file(folder, WEIGHTS, map_tensors)
    for name in FILES:
        if name in config.checksums and _read_file(folder, name, checksum) != config.checksums[name]:
            raise PadlessError(
                f"{folder / name} is damaged, or was changed: it is not the file that was saved with this "
                f"{CONFIG}. Restore the folder from a copy. If you changed the file on purpose, delete "
                f'"{name}" from "checksums" in {CONFIG}.'
            )
    if WEIGHTS not in config.checksums and (cause := _flaw(weights)):
        raise damaged(folder / WEIGHTS, cause)
    saved = Checkpoint(config, weights)
    if hasattr(saved.settings, "encoder_layers"):  # caught here, a huge size allocates nothing
        wanted = saved.settings.matrix_weights()
        if wanted > (held := sum(weight.size for weight in weights.values())):
            raise damaged(folder, f"{CONFIG} asks for {wanted:,} weights or more, and {WEIGHTS} has {held:,}")
    if config.special_tokens:
        saved.tokenizer = _read_file(folder, TOKENIZER, _read_text)
        _mend_padding(config, folder)
    if config.has_target_tokenizer:
        saved.target_tokenizer = _read_file(folder, TARGET_TOKENIZER, _read_text)
    return saved


def is_ours(folder: Path) -> bool:
    config = current_file(folder, CONFIG)
    return config.is_file() and b"padless_format" in config.read_bytes()


def current_file(folder: Path, name: str) -> Path:
    waiting = folder / COMMITTED / name
    return waiting if waiting.exists() else folder / name


def checksum(path: Path) -> int:
    if path.suffix == ".json":  # read as text, since git may change its line endings
        return zlib.crc32(_read_text(path).encode())
    found = 0
    with path.open("rb") as file:
        while block := file.read(2**18):
            found = zlib.crc32(block, found)
    return found


def not_finite(weights: Mapping[str, np.ndarray]) -> str | None:
    for name, weight in weights.items():
        if not np.isfinite(weight).all():
            return f"{name} holds values that are not finite"
    return None


def _flaw(weights: Mapping[str, np.ndarray]) -> str | None:
    """What can be told of damage where there is no checksum. A download that broke off may end in zeros."""
    for name, weight in weights.items():
        if name.endswith("norm.weight") and not weight.any():
            return f"{name} holds nothing but zeros"
    return not_finite(weights)


def _mend_padding(config: Config, folder: Path) -> None:
    """Version 0.1 took an imported encoder's padding id from its config, where some give a mark's id."""
    special = config.special_tokens
    if config.kind == "TextEncoder" and special.get("padding") in (special.get("start"), special.get("end")):
        for token in _read_file(folder, TOKENIZER, _added_tokens):
            if token.content in PADDING_TOKENS:
                special["padding"] = config.settings["padding_id"] = token.id


class _AddedToken(msgspec.Struct):
    id: int
    content: str


class _TokenizerFile(msgspec.Struct):
    added_tokens: list[_AddedToken] = []


def _added_tokens(path: Path) -> list[_AddedToken]:
    return msgspec.json.decode(path.read_bytes(), type=_TokenizerFile).added_tokens


def _read_file(folder: Path, name: str, parse: Callable[[Path], Parsed]) -> Parsed:
    path = current_file(folder, name)
    if not path.is_file():
        raise PadlessError(f"{folder} is not a whole padless model: it has no {name}.")
    try:
        return parse(path)
    except _OtherFormat:
        raise
    except (ValueError, TypeError, msgspec.DecodeError, safetensors.SafetensorError) as error:
        raise damaged(path, error) from None


def _read_text(path: Path) -> str:
    return path.read_text("utf-8")


class _OtherFormat(PadlessError):
    pass


def _parse_config(path: Path) -> Config:
    raw = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    if "padless_format" not in raw:
        raise _OtherFormat(f"{path.parent} is not a padless model: {CONFIG} has no padless_format.")
    if raw["padless_format"] != FORMAT:
        raise _OtherFormat(
            f"{path} has format {raw['padless_format']}, and this padless reads {FORMAT}. Upgrade padless."
        )
    config = msgspec.convert(raw, Config)
    if config.kind not in KINDS:
        raise ValueError(f"{config.kind!r} is not a kind of layer")
    msgspec.convert(config.settings, KINDS[config.kind])  # checks the types and values
    KINDS[config.kind](**config.settings)  # and the names
    return config
