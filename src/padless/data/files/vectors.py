"""The `.npy` file that `embed` writes."""

import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from padless.data.files.lines import File
from padless.errors import PadlessError
from padless.host.paths import expanded


def write_vectors(blocks: Iterable[np.ndarray], width: int, out: File) -> int:
    """The file appears whole or not at all, and replaces nothing but another `.npy`. Gives its rows."""
    out = expanded(out)
    if out.exists() and not (out.is_file() and _starts_like_an_array(out)):
        raise PadlessError(f"{out} is there already and is not an .npy file. Choose another name.")
    if not out.parent.is_dir():
        raise PadlessError(f"cannot write {out}: {out.parent} is not a folder")
    real = Path(os.path.realpath(out))  # a link stays a link
    draft = real.with_name(f".padless-{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            if real.exists():
                shutil.copymode(real, draft)
            count = _write_rows(blocks, width, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)
    return count


def _write_rows(blocks: Iterable[np.ndarray], width: int, file: IO[bytes]) -> int:
    def write_header(count: int) -> None:
        file.seek(0)
        npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (count, width)})

    count = 0
    write_header(count)  # NumPy leaves room in it for the first axis to grow
    for block in blocks:
        file.write(block.astype("<f4", copy=False).tobytes())
        count += len(block)
    write_header(count)
    return count


def _starts_like_an_array(path: Path) -> bool:
    with path.open("rb") as file:
        return npy.MAGIC_PREFIX.startswith(file.read(len(npy.MAGIC_PREFIX)))
