"""Writing an `.npy` file whose length is not known until its end."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from padless.core.errors import PadlessError
from padless.data.lines import File


def write_vectors(blocks: Iterable[np.ndarray], width: int, out: File) -> int:
    """The file appears whole or not at all, and replaces nothing but another `.npy`. Gives its rows."""
    out = Path(out).expanduser()
    if out.exists() and not (out.is_file() and _starts_like_an_array(out)):
        raise PadlessError(f"{out} is there already and is not an .npy file. Choose another name.")
    if not out.parent.is_dir():
        raise PadlessError(f"cannot write {out}: {out.parent} is not a folder")
    with tempfile.TemporaryDirectory(prefix=".padless-", dir=out.parent) as folder:
        with (unfinished := Path(folder, "vectors")).open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (0, width)}
            npy.write_array_header_1_0(file, header)  # NumPy leaves room in it for the first axis to grow
            rows = sum(file.write(block.astype("<f4").tobytes()) for block in blocks) // (4 * width)
            file.seek(0)
            npy.write_array_header_1_0(file, header | {"shape": (rows, width)})
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(out)
    return rows


def _starts_like_an_array(path: Path) -> bool:
    with path.open("rb") as file:
        return npy.MAGIC_PREFIX.startswith(file.read(len(npy.MAGIC_PREFIX)))
