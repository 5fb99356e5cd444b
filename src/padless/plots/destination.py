"""Where a picture may go. This imports no matplotlib, so a command can ask before it does any work."""

import os
import shutil
import uuid
from pathlib import Path
from typing import NamedTuple

from padless.data.files.lines import File
from padless.errors import PadlessError
from padless.host.paths import expanded

MARK = "Drawn by padless"


class Format(NamedTuple):
    key: str  # of the metadata that holds the mark
    written: str  # the mark as it stands in the file


FORMATS = {
    ".png": Format("Software", f"tEXtSoftware\0{MARK}"),
    ".svg": Format("Creator", f"<dc:title>{MARK}</dc:title>"),
    ".pdf": Format("Creator", f"/Creator ({MARK})"),
}


def picture_path(file: File) -> Path:
    """Refuses a place where saving would fail, or would replace anything but a picture of padless's own."""
    path = expanded(file)
    try:
        real = Path(os.path.realpath(path))
        if path.suffix.lower() not in FORMATS or not real.parent.is_dir() or real.is_dir():
            raise PadlessError(
                f"cannot draw {path}: name a file ending in {', '.join(FORMATS)}, in a folder that exists"
            )
        if not all(os.access(place, os.W_OK) for place in (real.parent, real) if place.exists()):
            raise PadlessError(f"cannot draw {path}: it is not writable. Choose another place.")
        if path.exists() and not _may_replace(path):
            raise PadlessError(
                f"{path} exists, and padless did not draw it and will not replace it. "
                "Choose another name, or delete the file."
            )
    except OSError as error:
        raise _cannot_draw(path, error) from None
    return path


def write_whole(path: Path, content: bytes) -> None:
    """If this fails or is stopped, the file is left as it was."""
    real = Path(os.path.realpath(path))  # a link stays a link
    draft = real.with_name(f".padless-{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)


def save_picture(path: Path, content: bytes) -> None:
    try:
        write_whole(path, content)
    except OSError as error:
        raise _cannot_draw(path, error) from None


def _may_replace(path: Path) -> bool:
    """An empty file, such as `tempfile` makes, has nothing to lose."""
    if not path.is_file():
        return False
    content = path.read_bytes()
    return not content or FORMATS[path.suffix.lower()].written.encode() in content


def _cannot_draw(path: Path, error: OSError) -> PadlessError:
    return PadlessError(f"cannot draw {path}: {error.strerror or error}")
