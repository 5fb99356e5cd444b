"""Other projects' checkpoints as ours. No code that comes with a model is ever run."""

import os
from pathlib import Path

from padless import checkpoint
from padless.checkpoint import Checkpoint, Folder
from padless.host.paths import expanded
from padless.pretrained.files import Files
from padless.pretrained.hub import HubModel


def open_model(model: Folder) -> Checkpoint:
    """A padless folder, a Hugging Face folder, or a Hugging Face name."""
    return open_files(files_of(model))


def open_files(files: Files) -> Checkpoint:
    if (folder := files.folder) and (
        checkpoint.is_ours(folder) or not (folder / checkpoint.CONFIG).is_file()
    ):
        return checkpoint.read(folder)

    from padless.pretrained.convert import convert  # padless's own models need none of it

    return convert(files)


def files_of(model: Folder) -> Files:
    name, folder = os.fspath(model), expanded(model)
    is_local = (
        not isinstance(model, str)
        or name.startswith((".", "/", "~"))
        or Path(folder.parts[0] if name else ".").exists()
    )
    return Files(name, folder=folder) if is_local else Files(name, hub=HubModel(name))
