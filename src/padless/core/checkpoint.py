"""A model is a folder: `config.json`, `model.safetensors` and `tokenizer.json`. Nothing is pickled."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy

from padless.core import settings
from padless.core.errors import PadlessError

FORMAT = 1
CONFIG, WEIGHTS, TOKENIZER = "config.json", "model.safetensors", "tokenizer.json"
TARGET_TOKENIZER = "target_tokenizer.json"
FILES = CONFIG, WEIGHTS, TOKENIZER, TARGET_TOKENIZER
# A save counts from the moment its finished files are renamed to this folder; they then move up one by one.
COMMITTED = ".padless-saved"
UNFINISHED = ".padless-saving-"
WORKSPACE = ".padless-run"  # a run's lock and its tokenised data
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
    task: dict[str, Any] = {}  # how the model is put to work; each task reads its own keys
    training: dict[str, Any] = {}  # the recipe, the data's size and the scores

    @classmethod
    def of(cls, layer: Any) -> "Config":
        kinds = [name for name, kind in KINDS.items() if type(getattr(layer, "settings", None)) is kind]
        if not kinds:
            raise PadlessError(f"cannot save a {type(layer).__name__}; padless saves {', '.join(KINDS)}")
        return cls(kind=kinds[0], settings=asdict(layer.settings))


@dataclass
class Checkpoint:
    config: Config
    weights: dict[str, np.ndarray]  # float32, named by attribute; a linear layer's is (outputs, inputs)
    tokenizer: str | None = None  # the text of tokenizer.json
    target_tokenizer: str | None = None  # where targets are cut into the same tokens by other rules

    @property
    def settings(self) -> Any:
        return KINDS[self.config.kind](**self.config.settings)

    def check_fits(self, shapes: Mapping[str, tuple[int, ...]], folder: Folder) -> None:
        """Refuse weights that are not those of the layer that the config describes."""
        found = {name: weight.shape for name, weight in self.weights.items()}
        for name in sorted(found.keys() | shapes.keys()):
            if found.get(name) != shapes.get(name):
                raise damaged(
                    Path(folder) / WEIGHTS,
                    f"{name} is {found.get(name, 'missing')}, but {CONFIG} asks for {shapes.get(name)}",
                )


def is_unfinished(card: Mapping[str, Any]) -> bool:
    """Whether the run that saved a model can be resumed."""
    return "given" in card and card["ended_by"] in (None, INTERRUPTED)


def damaged(path: Folder, cause: object) -> PadlessError:
    return PadlessError(f"{path} is damaged: {cause}. Restore the folder from a copy, or train again.")


def read(folder: Folder) -> Checkpoint:
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise PadlessError(f"{folder} is not a folder. Name the folder that training saved the model in.")
    config = _read_file(folder, CONFIG, _parse_config)
    weights = _read_file(folder, WEIGHTS, safetensors.numpy.load_file)
    for name, weight in weights.items():
        if not np.isfinite(weight).all():
            raise damaged(folder / WEIGHTS, f"{name} holds values that are not finite")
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
    contents = {
        CONFIG: msgspec.json.format(msgspec.json.encode(checkpoint.config)) + b"\n",
    }
    if checkpoint.tokenizer is not None:
        contents[TOKENIZER] = checkpoint.tokenizer.encode()
    if checkpoint.target_tokenizer is not None:
        contents[TARGET_TOKENIZER] = checkpoint.target_tokenizer.encode()
    unfinished = Path(tempfile.mkdtemp(prefix=UNFINISHED, dir=folder))
    try:
        for name, content in contents.items():
            (unfinished / name).write_bytes(content)
        write_tensors(checkpoint.weights, unfinished / WEIGHTS)
        also(unfinished)
        for path in unfinished.iterdir():
            shutil.copymode(unfinished / CONFIG, path)  # safetensors may let the owner alone read its files
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        unfinished.rename(folder / COMMITTED)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    finish_saving(folder)


def write_tensors(tensors: Mapping[str, np.ndarray], path: Path, notes: dict[str, str] | None = None) -> None:
    # safetensors would write a strided array's memory, and not its values.
    plain = {name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()}
    try:
        safetensors.numpy.save_file(plain, path, notes)
    except safetensors.SafetensorError as error:
        raise OSError(str(error).rpartition("I/O error: ")[2]) from None


def finish_saving(folder: Path) -> None:
    """Move up the files of a save that already counts."""
    if (folder / COMMITTED).is_dir():
        for path in list((folder / COMMITTED).iterdir()):
            path.replace(folder / path.name)
        (folder / COMMITTED).rmdir()


def _current(folder: Path, name: str) -> Path:
    waiting = folder / COMMITTED / name
    return waiting if waiting.exists() else folder / name


def _read_file(folder: Path, name: str, parse: Callable[[Path], Any]) -> Any:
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
