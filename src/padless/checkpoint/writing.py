"""Saving a model, so that a save that is stopped loses nothing."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec

from padless.checkpoint.format import (
    COMMITTED,
    CONFIG,
    FILES,
    RUN_FILES,
    TARGET_TOKENIZER,
    TOKENIZER,
    UNFINISHED,
    WEIGHTS,
    WORKSPACE,
    Checkpoint,
    Folder,
)
from padless.checkpoint.reading import checksum, current_file, is_ours, not_finite
from padless.checkpoint.tensors import write_tensors
from padless.errors import PadlessError
from padless.host.paths import expanded


def save(checkpoint: Checkpoint, folder: Folder, overwrite: bool = False) -> None:
    """Write a model, and remove what the training of another one left in its place."""
    if cause := not_finite(checkpoint.weights):
        raise PadlessError(f"cannot save this model: {cause}. Its training has diverged.")
    folder = expanded(folder)
    before = checksum(current_file(folder, WEIGHTS)) if current_file(folder, WEIGHTS).is_file() else None
    write(checkpoint, folder, overwrite)
    shutil.rmtree(folder / WORKSPACE, ignore_errors=True)
    if before not in (None, checksum(folder / WEIGHTS)):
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
    folder = expanded(folder)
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


def check_destination(folder: Folder, overwrite: bool) -> None:
    """Refuse a place where saving would fail, or would replace something unasked."""
    folder = expanded(folder).absolute()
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


def replaced_part(name: str, instead: str) -> PadlessError:
    return PadlessError(
        f"cannot save this model: its {name} is not the part that its settings describe, and a padless "
        f"checkpoint holds no code. Save it as {instead}."
    )


def _write_files(checkpoint: Checkpoint, folder: Path) -> None:
    write_tensors(checkpoint.weights, folder / WEIGHTS)
    for name, text in (TOKENIZER, checkpoint.tokenizer), (TARGET_TOKENIZER, checkpoint.target_tokenizer):
        if text is not None:
            (folder / name).write_bytes(text.encode())
    checksums = {path.name: checksum(path) for path in sorted(folder.iterdir())}
    config = msgspec.structs.replace(checkpoint.config, task_name=checkpoint.task_name, checksums=checksums)
    (folder / CONFIG).write_bytes(msgspec.json.format(msgspec.json.encode(config)) + b"\n")
