"""glibc's settings for the processes that padless starts. A caller's own process is never changed."""

ALLOCATOR = {
    # Otherwise each step's memory goes back to the system, and the next step faults it in again.
    "MALLOC_TRIM_THRESHOLD_": str(2**31),
    "MALLOC_MMAP_THRESHOLD_": str(2**31),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
