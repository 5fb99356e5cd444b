"""A run's hold on its `--out` folder."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from padless import checkpoint
from padless.errors import PadlessError
from padless.training.reporting import CURVES, METRICS
from padless.training.state import STATE


@contextmanager
def claim_folder(out: Path, replace: bool) -> Iterator[None]:
    """Make it, and lock it against other runs. The system frees the lock however the process ends."""
    checkpoint.check_destination(out, overwrite=True)
    # Earlier versions kept the tokenised texts in that folder.
    old_cache, lock = out / checkpoint.WORKSPACE, out / f"{checkpoint.WORKSPACE}.lock"
    was_killed = lock.exists() or old_cache.exists()
    with ExitStack() as undo:
        for folder in (*reversed(out.parents), out):
            if not folder.exists():
                undo.callback(_remove_if_empty, folder)
                folder.mkdir(exist_ok=True)
        try:
            undo.enter_context(FileLock(lock, blocking=False))
        except Timeout:
            raise PadlessError(
                f"another run is writing to {out}. Stop it, or choose another folder."
            ) from None
        undo.callback(_remove_lock, lock)
        checkpoint.finish_saving(out)
        for abandoned in old_cache, *out.glob(f"{checkpoint.UNFINISHED}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        if was_killed:
            _remove_metrics_of_no_model(out)
        if not replace and (out / STATE).exists():
            raise PadlessError(
                f"{out} is not empty: it holds an unfinished run. Carry on with --resume, or start again "
                "with --overwrite (resume=True or overwrite=True in Python)."
            )
        checkpoint.check_destination(out, replace)
        taken = [name for name in (METRICS, CURVES, STATE) if (out / name).exists()]
        if taken and not checkpoint.is_ours(out):
            raise checkpoint.not_ours(out, taken)
        undo.callback(_remove_metrics_of_no_model, out)
        yield


def _remove_metrics_of_no_model(out: Path) -> None:
    if not checkpoint.is_ours(out):
        for name in METRICS, CURVES:
            (out / name).unlink(missing_ok=True)


def _remove_lock(lock: Path) -> None:
    with suppress(OSError):  # Windows keeps a file that is open
        lock.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
