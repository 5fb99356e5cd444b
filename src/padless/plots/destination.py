"""Where a picture may go. This imports no matplotlib, so a command can ask before it does any work."""

import os
from pathlib import Path

from padless.core.errors import PadlessError
from padless.data.lines import File

FORMATS = ".png", ".svg", ".pdf"


def picture_path(file: File) -> Path:
    path = Path(file).expanduser()
    if path.suffix.lower() not in FORMATS or not path.parent.is_dir() or path.is_dir():
        raise PadlessError(
            f"cannot draw {path}: name a file ending in {', '.join(FORMATS)}, in a folder that exists"
        )
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise PadlessError(f"cannot draw {path}: it is not writable. Choose another place.")
    return path
