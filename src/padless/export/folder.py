"""The folder that an export goes to. Its manifest has each file's hash, which tells whose the file is."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from padless import checkpoint
from padless.checkpoint import TOKENIZER, UNFINISHED, Folder
from padless.errors import PadlessError
from padless.host.paths import expanded

MANIFEST, FORMAT = "export.json", 1
MODEL, ENCODER, DECODER = GRAPHS = "model.onnx", "encoder.onnx", "decoder.onnx"
FILES = *GRAPHS, *(f"{name}.data" for name in GRAPHS), TOKENIZER, MANIFEST  # large weights lie apart


def check_exportable(folder: Folder, overwrite: bool) -> None:
    """Refuse, before any work, what would stop an export or would replace something unasked."""
    if missing := [name for name in ("onnx", "onnxruntime", "onnxscript") if find_spec(name) is None]:
        raise PadlessError(
            f"exporting needs {', '.join(missing)}. In padless's folder, run: pip install '.[onnx]'"
        )
    folder = expanded(folder)
    if not (overwrite and folder.is_dir()):
        checkpoint.check_destination(folder, overwrite=False)
    elif not os.access(folder, os.W_OK):
        raise PadlessError(f"cannot export to {folder}: it is not writable. Choose another folder.")
    elif foreign := [name for name in FILES if os.path.lexists(folder / name) and not _is_ours(folder, name)]:
        raise PadlessError(
            f"{folder} holds {', '.join(foreign)}, which no export wrote and none will replace. "
            "Choose another folder."
        )


@contextmanager
def staged(folder: Folder, overwrite: bool) -> Iterator[Path]:
    """An empty folder, whose files go to `folder` only if all goes well.

    A new folder appears whole. In an old one the earlier export goes first, so the two are never mixed.
    """
    folder = expanded(folder).resolve()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=nearest) as temporary:
        (stage := Path(temporary, "export")).mkdir()  # with the usual permissions, unlike its parent
        yield stage
        check_exportable(folder, overwrite)  # again, since exporting takes a while
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            stage.rename(folder)
            return
        for name in FILES:
            (folder / name).unlink(missing_ok=True)
        for name in reversed(FILES):
            with suppress(FileNotFoundError):
                (stage / name).rename(folder / name)


def write_manifest(stage: Path, facts: dict[str, Any]) -> dict[str, Any]:
    hashes = {path.name: _hash(path) for path in sorted(stage.iterdir())}
    manifest = {"padless_export": FORMAT} | facts | {"sha256": hashes}
    (stage / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
    return manifest


def _is_ours(folder: Path, name: str) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        return "padless_export" in manifest and (
            name == MANIFEST or manifest["sha256"][name] == _hash(folder / name)
        )
    return False


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
