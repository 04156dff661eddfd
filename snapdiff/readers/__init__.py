"""Turns files into snapshots. A format is known by its content, whatever the file is called."""

from __future__ import annotations

import importlib
import os

from snapdiff.errors import SnapdiffError
from snapdiff.formats import FORMATS
from snapdiff.model.snapshot import Loader, Snapshot, SnapshotInfo
from snapdiff.readers.common.files import AGAIN, explained, start_of
from snapdiff.readers.common.reader import Reader


def reader_of(path: str) -> Reader | None:
    if os.path.isdir(path):
        raise SnapdiffError(f"{path} is a folder. Name one snapshot in it.")
    with explained(path):
        start = start_of(path)
    readers = (importlib.import_module(f"{__name__}.{entry.reader}").READER for entry in FORMATS)
    return next((reader for reader in readers if reader.recognises(start)), None)


def _required_reader(path: str) -> Reader:
    if reader := reader_of(path):
        return reader
    if not os.path.getsize(path):
        raise SnapdiffError(f"{path} is empty. {AGAIN}")
    from snapdiff.readers.common import pickles

    if name := pickles.first_global(start_of(path)):
        raise pickles.refusal(path, name)
    raise SnapdiffError(
        f"{path} is not a snapshot that snapdiff reads. Take one with snapdiff.capture() or snapdiff run."
    )


def describe(path: str) -> SnapshotInfo:
    reader = _required_reader(path)
    with explained(path):
        return reader.describe(path)


def read(path: str) -> Snapshot:
    reader = _required_reader(path)
    with explained(path):
        return reader.read(path)


def moments(path: str) -> list[Loader]:
    """The series that one file holds, if its format has a history."""
    reader = _required_reader(path)
    with explained(path):
        return reader.moments(path) if reader.moments else []
