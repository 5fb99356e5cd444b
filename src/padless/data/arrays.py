"""Arrays as `.npy` files that are written a block at a time and then mapped into memory."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

Arrays = dict[str, np.ndarray]


def write_arrays(blocks: Iterable[Mapping[str, np.ndarray]], folder: Path) -> dict[str, int]:
    """A file for each name, with the blocks' arrays of that name one after another. Gives their lengths."""
    folder.mkdir(exist_ok=True)
    files: dict[str, tuple[IO[bytes], dict[str, Any]]] = {}
    file: IO[bytes]
    header: dict[str, Any]
    with ExitStack() as opened:
        for block in blocks:
            for name, rows in block.items():
                if name not in files:
                    file = opened.enter_context((folder / f"{name}.npy").open("wb"))
                    header = {"descr": rows.dtype.str, "fortran_order": False, "shape": (0, *rows.shape[1:])}
                    npy.write_array_header_1_0(file, header)  # it leaves room for the first axis to grow
                    files[name] = file, header
                file, header = files[name]
                file.write(rows.astype(header["descr"], copy=False).tobytes())
                header["shape"] = (header["shape"][0] + len(rows), *rows.shape[1:])
        for file, header in files.values():
            file.seek(0)
            npy.write_array_header_1_0(file, header)
            file.flush()
            os.fsync(file.fileno())
    return {name: header["shape"][0] for name, (_, header) in files.items()}


def map_arrays(folder: Path) -> Arrays:
    """Read-only. Processes that map one file share its memory, and the system may take that back."""
    return {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in folder.glob("*.npy")}


def is_mapped(array: np.ndarray) -> bool:
    return isinstance(array.base, np.memmap)
