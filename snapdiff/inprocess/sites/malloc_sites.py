"""Finds the Python lines behind `malloc` and `mmap`, through memray where that is installed.

memray's record is begun anew at each snapshot, since one that spans hours would fill the disk. So a snapshot lists what
was allocated since the one before it and is not yet freed.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib
import os
import warnings
from collections.abc import Iterator
from typing import Any

from snapdiff.inprocess.heap.site_totals import largest_sites
from snapdiff.inprocess.sites.memray_ctypes import Redirection
from snapdiff.inprocess.system.threads import call_on_helper
from snapdiff.storage.original_os import system
from snapdiff.storage.schema import SiteTotal
from snapdiff.storage.writer import discard

_NEVER_MS = 1 << 30
_MOST_STACKS = 2000
_MISSING = (
    "snapdiff records no native allocation sites, because memray is not installed for this Python. "
    "On Linux and macOS, pip install memray."
)


class _Record:
    """One memray recording, in a temporary file."""

    def __init__(self) -> None:
        self._memray: Any = importlib.import_module("memray")
        self.pid = os.getpid()
        descriptor, self._path = importlib.import_module("tempfile").mkstemp(prefix="snapdiff-malloc-")
        system.close(descriptor)
        self._redirection = Redirection()
        try:
            # On the thread that begins a record, memray hides as many frames as it then had.
            call_on_helper(self._begin)
        except (OSError, RuntimeError, MemoryError):
            self._redirection.undo()
            discard(self._path)
            raise

    def _begin(self) -> None:
        self._tracker = self._memray.Tracker(
            destination=self._memray.FileDestination(self._path, overwrite=True, compress_on_exit=False),
            file_format=self._memray.FileFormat.AGGREGATED_ALLOCATIONS,
            memory_interval_ms=_NEVER_MS,
        )
        self._tracker.__enter__()

    def end(self) -> None:
        self._redirection.undo()
        self._tracker.__exit__(None, None, None)

    def finish(self) -> list[SiteTotal]:
        try:
            self.end()
            with self._memray.FileReader(self._path) as reader:
                unfreed = sorted(reader.get_leaked_allocation_records(), key=lambda record: -record.size)
                return largest_sites(
                    (record.size, [(file, line, function) for function, file, line in record.stack_trace()])
                    for record in unfreed[:_MOST_STACKS]
                )
        except (OSError, RuntimeError):  # the disk is full; the snapshot is still worth having
            return []
        finally:
            discard(self._path)


_records: list[_Record] = []  # one of another pid was inherited through a fork, and its file is that process's


def _own_record() -> _Record | None:
    return _records[-1] if _records and _records[-1].pid == os.getpid() else None


def start() -> None:
    """Start recording native allocations in this process, or warn if memray cannot."""
    if _own_record() is None:
        try:
            if _records:  # a fork ends memray's record, but leaves hooks that make it refuse the next
                _records.pop().end()
            _records.append(_Record())
        except ImportError:
            warnings.warn(_MISSING, RuntimeWarning, stacklevel=3)
        except (OSError, RuntimeError) as error:  # such as that the program runs under memray already
            warnings.warn(f"snapdiff records no native allocation sites: {error}", RuntimeWarning, stacklevel=3)


def stop() -> None:
    """Stop recording native allocations, and discard the record."""
    if _own_record():
        _records.pop().finish()


@contextlib.contextmanager
def collected() -> Iterator[list[SiteTotal] | None]:
    """Yield the sites recorded since the last call, or None if recording is off. Recording pauses within the block."""
    if _own_record() is None:
        yield None
        return
    try:
        yield _records.pop().finish()
    finally:
        start()


atexit.register(stop)
