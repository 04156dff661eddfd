"""The interface that each format implements, and the errors for a damaged file."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from snapdiff.model.snapshot import Loader, Snapshot, SnapshotInfo

LARGEST_HEAP_BYTES = 1 << 53  # sums stay exact in floating point


class Reader(NamedTuple):
    """The functions that recognise and read one format. Each format's module has one, as `READER`."""

    recognises: Callable[[bytes], bool]  # given the start of a file, after any gzip is undone
    describe: Callable[[str], SnapshotInfo]  # quickly, to put a series in order
    read: Callable[[str], Snapshot]
    read_series: Callable[[str], list[Loader]] | None = None  # for a format whose one file can hold a whole series
    is_log: bool = False  # often left beside real snapshots, and then skipped


class Damaged(Exception):
    """The file breaks its format. The message says how."""


class CutOff(Exception):
    """The file ends too soon. The message says what is missing."""


def require(condition: object, fault: str) -> None:
    """Raise `Damaged` with the message `fault` unless the condition holds."""
    if not condition:
        raise Damaged(fault)
