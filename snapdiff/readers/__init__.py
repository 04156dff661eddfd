"""Turns files into snapshots. A format is recognised by its content, whatever the file is called.

Each format has a module or a folder here, and is registered in `snapdiff/formats.py`. `common/` has what they share,
`series` finds and orders the files of a run, and `timeline_file` and `memory_logs/` read memory over time.
"""

from __future__ import annotations

import importlib
import os

from snapdiff.errors import SnapdiffError
from snapdiff.formats import FORMATS
from snapdiff.model.snapshot import Loader, Snapshot, SnapshotInfo
from snapdiff.readers.common.files import AGAIN, explained, start_of
from snapdiff.readers.common.reader import Reader
from snapdiff.readers.unsupported import explanation


def reader_of(path: str) -> Reader | None:
    """Return the reader that recognises a file, or None."""
    if os.path.isdir(path):
        raise SnapdiffError(f"{path} is a folder. Name one snapshot in it.")
    with explained(path):
        start = start_of(path)
    possible = (entry for entry in FORMATS if start.startswith(entry.magic))
    readers = (importlib.import_module(f"{__name__}.{entry.reader}").READER for entry in possible)
    return next((reader for reader in readers if reader.recognises(start)), None)


def _required_reader(path: str) -> Reader:
    if reader := reader_of(path):
        return reader
    if not os.path.getsize(path):
        raise SnapdiffError(f"{path} is empty. {AGAIN}")
    from snapdiff.readers.common import pickles

    if message := why_unsupported(path):
        raise SnapdiffError(message)
    if name := pickles.first_global(start_of(path)):
        raise pickles.refusal(path, name)
    raise SnapdiffError(
        f"{path} is not a snapshot that snapdiff reads. Take one with snapdiff run or snapdiff.capture(), with "
        "Unity's Memory Profiler or in Chrome's Memory panel."
    )


def why_unsupported(path: str) -> str | None:
    """Return what a file is and what to record instead, if it is of a known kind that no reader takes."""
    with explained(path):
        return explanation(path, start_of(path))


def describe(path: str) -> SnapshotInfo:
    """Return a snapshot's metadata, without loading its objects where the format allows."""
    reader = _required_reader(path)
    with explained(path):
        return reader.describe(path)


def read(path: str) -> Snapshot:
    """Load the snapshot in a file of any known format."""
    reader = _required_reader(path)
    with explained(path):
        return reader.read(path)


def read_series(path: str) -> list[Loader]:
    """Return a loader for each snapshot of the series that one file holds, if its format has a history."""
    reader = _required_reader(path)
    with explained(path):
        return reader.read_series(path) if reader.read_series else []
