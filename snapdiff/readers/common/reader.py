"""What a format provides, and how it says that a file is damaged."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from snapdiff.model.snapshot import Loader, Snapshot, SnapshotInfo

LARGEST_HEAP_BYTES = 1 << 53  # sums stay exact in floating point


class Reader(NamedTuple):
    recognises: Callable[[bytes], bool]  # given the start of a file, after any gzip is undone
    describe: Callable[[str], SnapshotInfo]  # quickly, to put a series in order
    read: Callable[[str], Snapshot]
    moments: Callable[[str], list[Loader]] | None = None  # for a format whose one file can hold a whole series
    is_log: bool = False  # often left beside real snapshots, and then skipped


class Damaged(Exception):
    """The file breaks its format. The message says how."""


class CutOff(Exception):
    """The file ends too soon. The message says what is missing."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise Damaged(fault)
