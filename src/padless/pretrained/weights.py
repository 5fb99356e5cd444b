"""A foreign model's arrays."""

import pickle
from pathlib import Path

import msgspec
import numpy as np
import safetensors

from padless.checkpoint import damaged
from padless.checkpoint.tensors import map_tensors
from padless.errors import PadlessError
from padless.pretrained.files import Files

SAFE, PICKLED, INDEX = "model.safetensors", "pytorch_model.bin", ".index.json"


class _Index(msgspec.Struct):
    weight_map: dict[str, str]


def read_weights(files: Files) -> dict[str, np.ndarray]:
    first = files.need(SAFE, SAFE + INDEX, PICKLED, PICKLED + INDEX)
    paths = [first]
    if first.name.endswith(INDEX):
        paths = [
            files.need(name) for name in sorted(set(files.parse(first.name, _Index).weight_map.values()))
        ]
    read = _map if first.name.startswith(SAFE) else _read_pickled
    return {name: weight for path in paths for name, weight in read(path).items()}


def _map(path: Path) -> dict[str, np.ndarray]:
    try:
        arrays = map_tensors(path)
    except safetensors.SafetensorError as error:
        raise damaged(path, error) from None
    # Whole numbers are buffers, or quantised weights that would be misread.
    return {name: array for name, array in arrays.items() if array.dtype.kind not in "iub"}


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
