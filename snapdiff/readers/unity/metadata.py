"""Reads a `.snap` file's version and time, and the metrics of its process."""

from __future__ import annotations

import struct
from typing import NamedTuple

from snapdiff.errors import SnapdiffError
from snapdiff.model.notes import note
from snapdiff.model.snapshot import ProcessStats, SnapshotInfo
from snapdiff.readers.common.reader import LARGEST_HEAP_BYTES, require
from snapdiff.readers.unity.container import Container

_VERSION, _TIME, _DESCRIPTION, _TARGET, _STATISTICS = 0, 1, 2, 59, 60
_REGION_MAPPED, _REGION_RESIDENT, _REGION_KIND = range(84, 87)
_SWAPPED_PAGES, _SWAPPED_PAGE_BYTES, _LAST_WITH_SWAP = 96, 97, 18  # later formats use these numbers for other entries
_MAPPED_FILE = 1
_OLDEST, _NEWEST, _KNOWN_ENTRIES = 8, 20, 105
_EDITOR_PLATFORMS = (0, 7, 16)
_UNIX_EPOCH_S = 62_135_596_800
_EDITOR_NOTE = "This capture is of the Editor. A development build of the player gives cleaner figures."


class Statistics(NamedTuple):
    """Unity's own memory counters, in bytes."""

    process: int = 0
    used: int = 0
    reserved: int = 0
    temporary: int = 0
    graphics: int = 0
    audio: int = 0
    managed_used: int = 0
    managed_reserved: int = 0
    profiler_used: int = 0
    profiler_reserved: int = 0
    memory_profiler_used: int = 0


class Metadata(NamedTuple):
    about: SnapshotInfo
    version: int
    is_editor: bool
    statistics: Statistics


def read_metadata(path: str, container: Container) -> Metadata:
    require(len(container.value(_VERSION)) == 4, "it has no format version")
    version = int.from_bytes(container.value(_VERSION), "little")
    if version < _OLDEST:
        raise SnapdiffError(f"{path} has Unity's format {version}, older than {_OLDEST}. Capture with 2018.3 or newer.")
    warnings = []
    if version > _NEWEST:
        warnings.append(f"has format {version}, newer than {_NEWEST}, so what is new in it is missing from the result.")
    elif container.has_entries_from(_KNOWN_ENTRIES):
        warnings.append("has entries of an unknown kind, which are missing from the result.")

    target = container.value(_TARGET)
    session, machine_bytes, unity_version = 0, 0, ""
    if len(target) >= 68:
        session, platform, machine_bytes, length, text = struct.unpack_from("<Ii8xQ24xI16s", target)
        is_editor, unity_version = platform in _EDITOR_PLATFORMS, text[:length].decode(errors="replace")
    else:
        is_editor = "Editor" in _platform_text(container.value(_DESCRIPTION))

    stored = container.value(_STATISTICS)
    metrics = struct.unpack_from("<11Q", stored) if len(stored) >= 88 else ()
    statistics = Statistics(*(value if value < LARGEST_HEAP_BYTES else 0 for value in metrics))
    resident_bytes, mapped_bytes = _process_size(container, version)
    process = ProcessStats(
        resident_bytes or statistics.process or None, mapped_bytes, limit_bytes=machine_bytes or None
    )
    ticks = int.from_bytes(container.value(_TIME)[:8], "little") & ((1 << 62) - 1)  # above are the flags of a DateTime
    about = SnapshotInfo(
        path,
        "unity",
        unity_version or f"format {version}",
        process=str(session) if session else None,
        taken_at=ticks / 1e7 - _UNIX_EPOCH_S if ticks else None,
        metrics=process,
        gpu_in_process=True,
        report_notes=(note("format", _EDITOR_NOTE),) if is_editor else (),
        warnings=tuple(warnings),
    )
    return Metadata(about, version, is_editor, statistics)


def _process_size(container: Container, version: int) -> tuple[int, int | None]:
    """Return the memory that the process uses, resident or swapped out, and the address space that it has mapped.

    Mapped files are left out: the system loads and drops their pages as it likes. A platform that does not report
    resident memory leaves the mapped size as the only measure.
    """
    count = len(container.numbers(_REGION_MAPPED))
    is_own = container.column(_REGION_KIND, count) != _MAPPED_FILE
    mapped, resident = (
        container.sizes(entry, count)[is_own].sum(dtype=float) for entry in (_REGION_MAPPED, _REGION_RESIDENT)
    )
    if version <= _LAST_WITH_SWAP and resident:
        pages = int.from_bytes(container.value(_SWAPPED_PAGES), "little").bit_count()
        resident += pages * int.from_bytes(container.value(_SWAPPED_PAGE_BYTES)[:4], "little")
    if max(mapped, resident) >= LARGEST_HEAP_BYTES:
        return 0, None
    return (int(resident), int(mapped)) if resident else (int(mapped), None)


def _platform_text(description: bytes) -> str:
    """Return the platform, which is the second of two length-prefixed strings."""
    at = 4 + 2 * int.from_bytes(description[:4], "little")
    length = int.from_bytes(description[at : at + 4], "little")
    return description[at + 4 : at + 4 + 2 * length].decode("utf-16-le", errors="replace")
