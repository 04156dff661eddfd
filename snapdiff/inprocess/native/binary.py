"""Finds the file of the C library. The build runs this module too, so it imports nothing of the package."""

from __future__ import annotations

import binascii
import contextlib
import os
import sys
from collections.abc import Iterator
from io import FileIO

PACKED = ""  # the single-file probe has the library here, in base64
_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")


def built_path() -> str:
    """Return where the library is once it is built. Its name follows its sources, so a stale one is never loaded."""
    folder, checksum = os.path.dirname(os.path.abspath(__file__)), 0
    for name in sorted(os.listdir(folder)):
        if name.endswith((".c", ".h")):
            with FileIO(os.path.join(folder, name)) as file:
                checksum = binascii.crc32(file.read(), checksum)
    return os.path.join(folder, f"core-{checksum:08x}{_SUFFIX}")


@contextlib.contextmanager
def loadable_path() -> Iterator[str]:
    """Yield a path from which the library can be loaded within the block."""
    if not PACKED:
        yield built_path()
    elif hasattr(os, "memfd_create"):  # in memory, since a container may have no folder to write in
        with FileIO(os.memfd_create("snapdiff"), "wb") as file:
            file.write(binascii.a2b_base64(PACKED))
            # The dynamic linker remembers the path, so it is spelled as no other code would spell it.
            yield f"/proc/self/././fd/{file.fileno()}"
    else:
        import tempfile

        descriptor, path = tempfile.mkstemp(_SUFFIX, "snapdiff-")
        try:
            with FileIO(descriptor, "wb") as file:
                file.write(binascii.a2b_base64(PACKED))
            yield path
        finally:
            with contextlib.suppress(OSError):  # Windows keeps a loaded file
                os.unlink(path)
