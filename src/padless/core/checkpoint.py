"""A model is a folder: `config.json`, `model.safetensors` and `tokenizer.json`. Nothing is pickled."""

import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors

from padless.core import settings
from padless.core.errors import PadlessError
from padless.core.tensors import map_tensors, write_tensors

FORMAT = 1
CONFIG, WEIGHTS, TOKENIZER = "config.json", "model.safetensors", "tokenizer.json"
TARGET_TOKENIZER = "target_tokenizer.json"
FILES = CONFIG, WEIGHTS, TOKENIZER, TARGET_TOKENIZER
# A save counts from the moment its finished files are renamed to this folder; they then move up one by one.
COMMITTED = ".padless-saved"
UNFINISHED = ".padless-saving-"
WORKSPACE = ".padless-run"  # a run's lock and its tokenised data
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
Parsed = TypeVar("Parsed")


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


def replaced_part(name: str, instead: str) -> PadlessError:
    return PadlessError(
        f"cannot save this model: its {name} is not the part that its settings describe, and a padless "
        f"checkpoint holds no code. Save it as {instead}."
    )


def read(folder: Folder) -> Checkpoint:
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise PadlessError(f"{folder} is not a folder. Name the folder that training saved the model in.")
    config = _read_file(folder, CONFIG, _parse_config)
    weights = _read_file(folder, WEIGHTS, map_tensors)
    for name in FILES:
        if name in config.checksums and _read_file(folder, name, _checksum) != config.checksums[name]:
            raise damaged(folder / name, f"it is not the file that was saved with this {CONFIG}")
    if WEIGHTS not in config.checksums and (cause := _flaw(weights)):
        raise damaged(folder / WEIGHTS, cause)
    saved = Checkpoint(config, weights)
    if hasattr(saved.settings, "encoder_layers"):  # caught here, a huge size allocates nothing
        wanted = saved.settings.matrix_weights()
        if wanted > (held := sum(weight.size for weight in weights.values())):
            raise damaged(folder, f"{CONFIG} asks for {wanted:,} weights or more, and {WEIGHTS} has {held:,}")
    if config.special_tokens:
        saved.tokenizer = _read_file(folder, TOKENIZER, _read_text)
    if config.has_target_tokenizer:
        saved.target_tokenizer = _read_file(folder, TARGET_TOKENIZER, _read_text)
    return saved


def is_ours(folder: Path) -> bool:
    config = _current(folder, CONFIG)
    return config.is_file() and b"padless_format" in config.read_bytes()


def check_destination(folder: Folder, overwrite: bool) -> None:
    """Refuse a place where saving would fail, or would replace something unasked."""
    folder = Path(folder).expanduser().absolute()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise PadlessError(f"cannot save in {folder}: {nearest} is a file. Choose another folder.")
    if not os.access(nearest, os.W_OK):
        raise PadlessError(f"cannot save in {folder}: {nearest} is not writable. Choose another folder.")
    names = {path.name for path in folder.glob("*") if not path.name.startswith((UNFINISHED, WORKSPACE))}
    if names and not overwrite:
        raise PadlessError(
            f"{folder} is not empty. Choose another folder, or replace the model in it with --overwrite "
            "(overwrite=True in Python)."
        )
    if names & set(FILES) and not is_ours(folder):
        raise not_ours(folder, sorted(names & set(FILES)))


def not_ours(folder: Path, names: list[str]) -> PadlessError:
    return PadlessError(
        f"{folder} holds {', '.join(names)}, which padless did not write and will not replace. "
        "Choose another folder."
    )


def save(checkpoint: Checkpoint, folder: Folder, overwrite: bool = False) -> None:
    """Write a model, and remove what the training of another one left in its place."""
    if cause := _not_finite(checkpoint.weights):
        raise PadlessError(f"cannot save this model: {cause}. Its training has diverged.")
    folder = Path(folder).expanduser()
    before = _checksum(_current(folder, WEIGHTS)) if _current(folder, WEIGHTS).is_file() else None
    write(checkpoint, folder, overwrite)
    shutil.rmtree(folder / WORKSPACE, ignore_errors=True)
    if before not in (None, _checksum(folder / WEIGHTS)):
        for name in RUN_FILES:
            (folder / name).unlink(missing_ok=True)


def write(
    checkpoint: Checkpoint,
    folder: Folder,
    overwrite: bool = False,
    also: Callable[[Path], None] = lambda folder: None,
) -> None:
    """Whenever this is stopped, the folder holds the whole of the old model or the whole of the new one.

    Files that `also` writes to the folder that it is given are part of the same save.
    """
    check_destination(folder, overwrite)
    folder = Path(folder).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    finish_saving(folder)
    unfinished = Path(tempfile.mkdtemp(prefix=UNFINISHED, dir=folder))
    try:
        _write_files(checkpoint, unfinished)
        also(unfinished)
        for path in unfinished.iterdir():
            shutil.copymode(unfinished / CONFIG, path)  # safetensors may let the owner alone read its files
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        unfinished.rename(folder / COMMITTED)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    finish_saving(folder)


def finish_saving(folder: Path) -> None:
    """Move up the files of a save that already counts."""
    if (folder / COMMITTED).is_dir():
        for path in list((folder / COMMITTED).iterdir()):
            path.replace(folder / path.name)
        (folder / COMMITTED).rmdir()


def _write_files(checkpoint: Checkpoint, folder: Path) -> None:
    write_tensors(checkpoint.weights, folder / WEIGHTS)
    for name, text in (TOKENIZER, checkpoint.tokenizer), (TARGET_TOKENIZER, checkpoint.target_tokenizer):
        if text is not None:
            (folder / name).write_bytes(text.encode())
    checksums = {path.name: _checksum(path) for path in sorted(folder.iterdir())}
    config = msgspec.structs.replace(checkpoint.config, task_name=checkpoint.task_name, checksums=checksums)
    (folder / CONFIG).write_bytes(msgspec.json.format(msgspec.json.encode(config)) + b"\n")


def _checksum(path: Path) -> int:
    if path.suffix == ".json":  # read as text, since git may change its line endings
        return zlib.crc32(_read_text(path).encode())
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**18):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _not_finite(weights: Mapping[str, np.ndarray]) -> str | None:
    for name, weight in weights.items():
        if not np.isfinite(weight).all():
            return f"{name} holds values that are not finite"
    return None


def _flaw(weights: Mapping[str, np.ndarray]) -> str | None:
    """What can be told of damage where there is no checksum. A download that broke off may end in zeros."""
    for name, weight in weights.items():
        if name.endswith("norm.weight") and not weight.any():
            return f"{name} holds nothing but zeros"
    return _not_finite(weights)


def _current(folder: Path, name: str) -> Path:
    waiting = folder / COMMITTED / name
    return waiting if waiting.exists() else folder / name


def _read_file(folder: Path, name: str, parse: Callable[[Path], Parsed]) -> Parsed:
    path = _current(folder, name)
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
