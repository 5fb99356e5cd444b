"""Arrays in safetensors files."""

import mmap
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy

KINDS_OF_NUMBER = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "BOOL": "bool"}


class _Entry(msgspec.Struct):
    dtype: str  # such as "F32"
    shape: list[int]
    data_offsets: tuple[int, int]


def map_tensors(path: Path) -> dict[str, np.ndarray]:
    """The file's arrays, read from disk only as they are used. Changing one leaves the file alone.

    A damaged file raises `safetensors.SafetensorError`.
    """
    with safetensors.safe_open(path, "numpy") as checked, path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        header = msgspec.json.decode(file.read(size))
        entries = {name: msgspec.convert(header[name], _Entry) for name in checked.keys()}  # noqa: SIM118
        if os.name == "nt":  # where a file that is mapped could not be replaced by the next save
            data = np.fromfile(file, np.uint8)
        else:
            data = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)[8 + size :]
    return {name: _array(data, entry) for name, entry in entries.items()}


def write_tensors(tensors: Mapping[str, np.ndarray], path: Path, notes: dict[str, str] | None = None) -> None:
    # safetensors would write a strided array's memory, and not its values.
    plain = {name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()}
    try:
        safetensors.numpy.save_file(plain, path, notes)
    except safetensors.SafetensorError as error:
        raise OSError(str(error).rpartition("I/O error: ")[2]) from None


def _array(data: np.ndarray, entry: _Entry) -> np.ndarray:
    kind = entry.dtype.rstrip("0123456789")
    if kind not in KINDS_OF_NUMBER:
        raise safetensors.SafetensorError(f"padless does not read numbers of the type {entry.dtype}")
    if kind == "BF":
        import ml_dtypes  # noqa: F401  # teaches NumPy bfloat16
    first, end = entry.data_offsets
    array = data[first:end].view(entry.dtype.replace(kind, KINDS_OF_NUMBER[kind])).reshape(entry.shape)
    return array if array.flags.aligned else array.copy()
