"""Advice that more than one part of the analysis gives."""

COPY_ON_WRITE = (
    "Reading a Python object writes its reference count, so a forked worker copies each page that it looks at. Keep "
    "large data in numpy or Arrow arrays instead of lists and dicts, and call gc.freeze() before forking."
)
SHARED_MEMORY = (
    "A segment lives until it is unlinked and every process has closed it. Call close() and unlink() on each "
    "SharedMemory, and clone() a tensor from a worker before you keep it. Each Lock or Queue of multiprocessing "
    "takes a little too. Look in /dev/shm."
)
FIND_HOLDER = "To see what holds them, take snapshots with snapdiff.capture() or snapdiff run."
