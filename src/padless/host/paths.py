"""Paths as users type them."""

import os
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """As in a shell, `~name` is an ordinary name unless there is such a user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
