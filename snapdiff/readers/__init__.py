"""Turns files into snapshots. A format is known by its content, whatever the file is called."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from snapdiff.errors import SnapdiffError
from snapdiff.model.snapshot import About, Snapshot
from snapdiff.readers import snapdiff_file

_START_BYTES = 512


class Reader(Protocol):
    def recognises(self, start: bytes) -> bool: ...
    def describe(self, path: str) -> About: ...
    def read(self, path: str) -> Snapshot: ...


_READERS: tuple[Reader, ...] = (snapdiff_file,)


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise SnapdiffError(f"{path} does not exist. Check the name and the working directory.") from None
    except OSError as error:
        raise SnapdiffError(f"{path} cannot be read: {error.strerror or error}. Check its permissions.") from None
    except MemoryError:
        raise SnapdiffError(f"{path} does not fit in memory. Analyse it on a machine that has more.") from None


def reader_of(path: str) -> Reader | None:
    with _explained(path):
        if os.path.isdir(path):
            raise SnapdiffError(f"{path} is a folder. Name one snapshot in it.")
        with open(path, "rb") as file:
            start = file.read(_START_BYTES)
    return next((reader for reader in _READERS if reader.recognises(start)), None)


def _required_reader(path: str) -> Reader:
    if reader := reader_of(path):
        return reader
    if not os.path.getsize(path):
        raise SnapdiffError(f"{path} is empty. Copy or capture it again.")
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
