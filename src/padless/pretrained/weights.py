"""A foreign model's arrays."""

import pickle
from pathlib import Path

import ml_dtypes  # noqa: F401  # teaches NumPy bfloat16
import numpy as np
import safetensors.numpy

from padless.core.checkpoint import damaged
from padless.core.errors import PadlessError
from padless.pretrained.files import Files

INDEX = "model.safetensors.index.json"


def read_weights(files: Files) -> dict[str, np.ndarray]:
    path = files.need("model.safetensors", INDEX, "pytorch_model.bin")
    if path.suffix == ".bin":
        return _read_pickled(path)
    paths = (
        map(files.need, sorted(set(files.json(INDEX)["weight_map"].values())))
        if path.name == INDEX
        else [path]
    )
    weights: dict[str, np.ndarray] = {}
    for path in paths:
        try:
            weights |= safetensors.numpy.load_file(path)
        except safetensors.SafetensorError as error:
            raise damaged(path, error) from None
    return weights


def _read_pickled(path: Path) -> dict[str, np.ndarray]:
    """Many OPUS-MT models come in no other form. PyTorch's restricted reader builds only tensors."""
    import torch

    try:
        return {name: w.float().numpy() for name, w in torch.load(path, "cpu", weights_only=True).items()}
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError):
        raise PadlessError(
            f"{path} is damaged, or holds more than tensors. It was not run. Use a safetensors copy."
        ) from None
