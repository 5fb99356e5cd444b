"""A foreign model's arrays."""

import mmap
import pickle
from pathlib import Path

import msgspec
import numpy as np
import safetensors

from padless.core.checkpoint import damaged
from padless.core.errors import PadlessError
from padless.pretrained.files import Files

SAFE, PICKLED, INDEX = "model.safetensors", "pytorch_model.bin", ".index.json"
HEADER_SIZE_BYTES = 8
TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "bfloat16"}


class _Index(msgspec.Struct):
    weight_map: dict[str, str]


class _Entry(msgspec.Struct):
    dtype: str
    shape: list[int]
    data_offsets: tuple[int, int]


def read_weights(files: Files) -> dict[str, np.ndarray]:
    first = files.need(SAFE, SAFE + INDEX, PICKLED, PICKLED + INDEX)
    paths = [first]
    if first.name.endswith(INDEX):
        paths = [
            files.need(name) for name in sorted(set(files.parse(first.name, _Index).weight_map.values()))
        ]
    read = map_safetensors if first.name.startswith(SAFE) else _read_pickled
    return {name: weight for path in paths for name, weight in read(path).items()}


def map_safetensors(path: Path) -> dict[str, np.ndarray]:
    """Its floating-point arrays. A page is read when it is first used, and a change never reaches the file.

    The library would copy each array, so it only checks the header.
    """
    try:
        with safetensors.safe_open(path, "numpy"), path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    except safetensors.SafetensorError as error:
        raise damaged(path, error) from None
    start = HEADER_SIZE_BYTES + int.from_bytes(content[:HEADER_SIZE_BYTES], "little")
    header = msgspec.json.decode(content[HEADER_SIZE_BYTES:start])
    header.pop("__metadata__", None)
    entries = msgspec.convert(header, dict[str, _Entry])
    if any(entry.dtype == "BF16" for entry in entries.values()):
        import ml_dtypes  # noqa: F401  # teaches NumPy bfloat16
    data = np.frombuffer(content, np.uint8)[start:]
    return {
        name: data[slice(*entry.data_offsets)].view(TYPES[entry.dtype]).reshape(entry.shape)
        for name, entry in entries.items()
        if entry.dtype in TYPES
    }


def _read_pickled(path: Path) -> dict[str, np.ndarray]:
    """Many OPUS-MT models come in no other form. PyTorch's restricted reader builds only tensors."""
    try:
        import torch
    except ImportError:
        raise PadlessError(
            f"{path} can be read only by PyTorch, which is not installed. Run `pip install torch`, or use a "
            f"copy of the model that has a {SAFE}."
        ) from None
    try:
        tensors = torch.load(path, "cpu", weights_only=True)
        return {
            name: one.detach().float().numpy() for name, one in tensors.items() if one.is_floating_point()
        }
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError):
        raise PadlessError(
            f"{path} is damaged, or holds more than tensors. It was not run. Use a safetensors copy."
        ) from None
