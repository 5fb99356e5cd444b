"""Models as ONNX graphs, which run without padless or PyTorch."""

from typing import TYPE_CHECKING, Any

from padless.checkpoint import Folder
from padless.export.folder import check_exportable

if TYPE_CHECKING:
    from padless.tasks.model import TaskModel


def export_onnx(model: "TaskModel", folder: Folder, overwrite: bool) -> dict[str, Any]:
    """Gives what `export.json` holds."""
    check_exportable(folder, overwrite)
    from padless.export.write import write_export  # only now is the onnx extra known to be there

    return write_export(model, folder, overwrite)
