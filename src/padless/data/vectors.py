"""The `.npy` file that `embed` writes."""

import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from padless.core.errors import PadlessError
from padless.data.arrays import write_arrays
from padless.data.lines import File


def write_vectors(blocks: Iterable[np.ndarray], width: int, out: File) -> int:
    """The file appears whole or not at all, and replaces nothing but another `.npy`. Gives its rows."""
    out = Path(out).expanduser()
    if out.exists() and not (out.is_file() and _starts_like_an_array(out)):
        raise PadlessError(f"{out} is there already and is not an .npy file. Choose another name.")
    if not out.parent.is_dir():
        raise PadlessError(f"cannot write {out}: {out.parent} is not a folder")
    with tempfile.TemporaryDirectory(prefix=".padless-", dir=out.parent) as folder:
        rows = chain([np.zeros((0, width), np.float32)], blocks)
        count = write_arrays(({"vectors": block} for block in rows), Path(folder))["vectors"]
        Path(folder, "vectors.npy").replace(out)
    return count


def _starts_like_an_array(path: Path) -> bool:
    with path.open("rb") as file:
        return npy.MAGIC_PREFIX.startswith(file.read(len(npy.MAGIC_PREFIX)))
