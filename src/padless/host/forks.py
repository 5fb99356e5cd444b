"""A fork copies a process but not its threads, so a library that waits for its pool then waits for ever."""

import os
from contextlib import suppress
from pathlib import Path

from padless.errors import PadlessError

FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC, among a process's flags
_IMPORTED_BY = os.getpid()
_pool_owners: dict[str, int] = {}  # the process that first used each library


def is_forked() -> bool:
    """Linux knows it even of a process that imported padless only after the fork."""
    with suppress(OSError):
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        if int(flags) & FORKED_WITHOUT_EXEC:
            return True
    return os.getpid() != _IMPORTED_BY


def claim_thread_pool(library: str) -> None:
    """Call this before using a library that cannot work without its pool."""
    if _pool_owners.setdefault(library, os.getpid()) != os.getpid():
        raise PadlessError(
            f"this process was forked from one that had used {library}, which would now hang. Start it with "
            'spawn: multiprocessing.get_context("spawn").'
        )
