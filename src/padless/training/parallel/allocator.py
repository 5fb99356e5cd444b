"""glibc's settings for the processes that padless starts. A caller's own process is never changed."""

import ctypes
import platform

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3  # as malloc.h numbers them
ALLOCATOR = {
    # Otherwise each step's memory goes back to the system, and the next step faults it in again.
    "MALLOC_TRIM_THRESHOLD_": str(2**31),
    "MALLOC_MMAP_THRESHOLD_": str(2**31),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


def tune() -> None:
    """As much of that as a process that has already started can take."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(TRIM_THRESHOLD, 2**31 - 1)
        ctypes.CDLL(None).mallopt(MMAP_THRESHOLD, 2**25)
