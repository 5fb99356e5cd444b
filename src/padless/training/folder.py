"""A run's hold on its `--out` folder, and the hidden folder in it where tokenised data is kept."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from padless.core import checkpoint
from padless.core.errors import PadlessError
from padless.training.reporting import CURVES, METRICS
from padless.training.state import STATE


@contextmanager
def workspace(out: Path | None, replace: bool) -> Iterator[Path]:
    """It lasts as long as the run can be resumed. The system frees the lock however the process ends."""
    if out is None:
        with tempfile.TemporaryDirectory(prefix="padless-", ignore_cleanup_errors=True) as temporary:
            yield Path(temporary)
        return
    checkpoint.check_destination(out, overwrite=True)
    folder, lock = out / checkpoint.WORKSPACE, out / f"{checkpoint.WORKSPACE}.lock"
    with ExitStack() as undo:
        for made in [path for path in (*reversed(out.parents), out) if not path.exists()]:
            made.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, made)
        try:
            undo.enter_context(FileLock(lock, blocking=False))
        except Timeout:
            raise PadlessError(
                f"another run is writing to {out}. Stop it, or choose another folder."
            ) from None
        undo.callback(_remove_lock, lock)
        checkpoint.finish_saving(out)
        if not replace and (out / STATE).exists():
            raise PadlessError(
                f"{out} is not empty: it holds an unfinished run. Carry on with --resume, or start again "
                "with --overwrite (resume=True or overwrite=True in Python)."
            )
        checkpoint.check_destination(out, replace)
        taken = [name for name in (METRICS, CURVES, STATE) if (out / name).exists()]
        if taken and not folder.exists() and not checkpoint.is_ours(out):
            raise checkpoint.not_ours(out, taken)
        for abandoned in out.glob(f"{checkpoint.UNFINISHED}*"):
            shutil.rmtree(abandoned)
        folder.mkdir(exist_ok=True)
        undo.callback(_tidy, out)
        yield folder


def _tidy(out: Path) -> None:
    if not (out / STATE).exists():
        shutil.rmtree(out / checkpoint.WORKSPACE, ignore_errors=True)
    if not checkpoint.is_ours(out):
        (out / METRICS).unlink(missing_ok=True)


def _remove_lock(lock: Path) -> None:
    with suppress(OSError):  # Windows keeps a file that is open
        lock.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
