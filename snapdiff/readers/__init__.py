"""Turns files into snapshots. A format is known by its content, whatever the file is called."""

from __future__ import annotations

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from snapdiff.errors import SnapdiffError
from snapdiff.model.snapshot import About, Snapshot
from snapdiff.readers import cuda, pickles, snapdiff_file, tracemalloc_dump, type_totals, unity, v8
from snapdiff.readers.files import start_of
from snapdiff.readers.reader import CutOff, Damaged, Loader, Reader

_READERS = (snapdiff_file.READER, unity.READER, v8.READER, cuda.READER, tracemalloc_dump.READER, type_totals.READER)
_AGAIN = "Copy or capture it again."


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except Damaged as fault:
        raise SnapdiffError(f"{path} is corrupt: {fault}. {_AGAIN}") from None
    except CutOff as fault:
        raise SnapdiffError(f"{path} is cut off or still being written: {fault}. {_AGAIN}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise SnapdiffError(f"{path} is cut off or corrupt: its gzip data is not whole. {_AGAIN}") from None
    except FileNotFoundError:
        raise SnapdiffError(f"{path} does not exist. Check the name and the working directory.") from None
    except OSError as error:
        raise SnapdiffError(f"{path} cannot be read: {error.strerror or error}. Check its permissions.") from None
    except MemoryError:
        raise SnapdiffError(f"{path} does not fit in memory. Analyse it on a machine that has more.") from None


def reader_of(path: str) -> Reader | None:
    if os.path.isdir(path):
        raise SnapdiffError(f"{path} is a folder. Name one snapshot in it.")
    with _explained(path):
        start = start_of(path)
    return next((reader for reader in _READERS if reader.recognises(start)), None)


def _required_reader(path: str) -> Reader:
    if reader := reader_of(path):
        return reader
    if not os.path.getsize(path):
        raise SnapdiffError(f"{path} is empty. {_AGAIN}")
    if name := pickles.first_global(start_of(path)):
        raise pickles.refusal(path, name)
    raise SnapdiffError(
        f"{path} is not a snapshot that snapdiff reads. Take one with snapdiff.capture() or snapdiff run."
    )


def describe(path: str) -> About:
    reader = _required_reader(path)
    with _explained(path):
        return reader.describe(path)


def read(path: str) -> Snapshot:
    reader = _required_reader(path)
    with _explained(path):
        return reader.read(path)


def moments(path: str) -> list[Loader]:
    """The series that one file holds, if its format has a history."""
    reader = _required_reader(path)
    with _explained(path):
        return reader.moments(path) if reader.moments else []
