"""Reads the `.snap` files of Unity's Memory Profiler, formats 8 to 20.

`container` unpacks the file. `managed`, `layouts`, `crawl` and `listed` read the C# heap; `natives`, `hierarchy` and
`engine` the engine's objects; and `allocations` and `sites` the raw native memory. A shell is the C# half of a native
object.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np

from snapdiff.model.arrays import NONE
from snapdiff.model.notes import ReportNote, note
from snapdiff.model.snapshot import ProcessStats, Snapshot, SnapshotInfo
from snapdiff.model.units import size
from snapdiff.model.unity_bases import MANAGED_OBJECTS, NATIVE_ALLOCATIONS, NATIVE_OBJECTS
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.common.implied_roots import with_implied_roots
from snapdiff.readers.common.reader import Reader
from snapdiff.readers.unity.allocations import Allocations
from snapdiff.readers.unity.container import MAGIC, Container
from snapdiff.readers.unity.engine import Engine, shells_of
from snapdiff.readers.unity.hierarchy import read_hierarchy
from snapdiff.readers.unity.managed import Managed, Readings
from snapdiff.readers.unity.metadata import Metadata, read_metadata
from snapdiff.readers.unity.natives import Natives
from snapdiff.readers.unity.ownership import MEMORY_PROFILER
from snapdiff.readers.unity.values import UnityValues

_USUAL_STALE_HANDLES, _USUAL_STALE_SHARE = 3, 0.05
_WITHOUT = {
    MANAGED_OBJECTS: "leaks in C# objects cannot be seen",
    NATIVE_OBJECTS: "leaked materials, textures and game objects cannot be seen",
    NATIVE_ALLOCATIONS: "the buffers of tensors and native containers are not tied to their owners",
}


def _describe(path: str) -> SnapshotInfo:
    return read_metadata(path, Container(path)).about


def _read(path: str) -> Snapshot:
    container, builder = Container(path), Builder()
    metadata = read_metadata(path, container)
    managed = Managed(container, builder, metadata.version)
    natives = Natives(container, metadata.version, len(managed.handle_targets))
    allocations, hierarchy = Allocations(container, builder), read_hierarchy(container, natives)
    shells, pointers = shells_of(natives, managed), managed.pointers

    unexplained = pointers.objects[allocations.containing(pointers.values) == NONE]
    managed.add_objects(shells[shells != NONE] if len(natives) else None, unexplained)
    engine = Engine(builder, natives, managed, shells, metadata)
    engine.add_objects(allocations)
    engine.add_holders(hierarchy)
    pointers = Readings(*map(np.concatenate, zip(pointers, managed.add_statics(), strict=True)))
    managed.add_handles(shells)
    roots = allocations.rows_of_roots(natives.root_ids)
    opened_bytes = allocations.add(roots, pointers, managed.pointers_of(MEMORY_PROFILER))

    recorded = {MANAGED_OBJECTS: len(managed), NATIVE_OBJECTS: len(natives), NATIVE_ALLOCATIONS: len(allocations)}
    parts = tuple(part for part, count in recorded.items() if count)
    about = metadata.about._replace(
        parts=parts,
        libraries=managed.libraries(),
        warnings=(*metadata.about.warnings, *_warnings(parts, managed, natives), *_losses(container, managed)),
        report_notes=(*[_open_snapshot_note(opened_bytes)] * bool(opened_bytes), *metadata.about.report_notes),
    )
    snapshot = builder.finish(about, managed.references, are_inherited=False)
    metrics = _process_stats(metadata, managed, allocations.has_roots)
    snapshot = dataclasses.replace(snapshot, values=UnityValues(snapshot))
    return with_implied_roots(dataclasses.replace(snapshot, about=about._replace(metrics=metrics)))


def _warnings(parts: tuple[str, ...], managed: Managed, natives: Natives) -> Iterator[str]:
    for part, consequence in _WITHOUT.items():
        if part == MANAGED_OBJECTS and managed.has_unknown_layout:
            yield f"has a managed heap that is neither Mono's nor IL2CPP's, so {consequence}."
        elif part not in parts:
            yield f"has no {part}, so {consequence}. Turn that capture flag on."
    if not len(natives.sources) and natives.are("GameObject").any():
        yield "has no connections between native objects, so those that are in use look as if nothing held them."


def _losses(container: Container, managed: Managed) -> Iterator[str]:
    """Yield a warning for each part of the file that could not be read."""
    if container.lost_details:
        yield f"has malformed entries, so the result lacks {' and '.join(sorted(container.lost_details))}."
    if managed.is_from_lists:
        yield "lists its managed objects, but their bytes cannot be read. Fields have no names, and arrays no lengths."
    # Handles and the heap are recorded at different moments, so a few handles always outlive their objects.
    stale = managed.stale_handles
    is_usual = stale <= max(_USUAL_STALE_HANDLES, _USUAL_STALE_SHARE * len(managed.handle_targets))
    if bad := managed.faults.bad_references + managed.bad_statics + (0 if is_usual else stale):
        yield f"has managed references that lead to no object ({bad:,}). What lies behind them is missing."
    if cut := managed.faults.cut_objects:
        yield f"has managed arrays or strings whose end was not captured ({cut:,}). The part that is there was read."


def _open_snapshot_note(opened_bytes: int) -> ReportNote:
    return note(
        "input",
        f"A snapshot was open in the Memory Profiler. {size(opened_bytes)} of native buffers that nothing points to "
        "are taken for its data and set aside. That could hide a large buffer of the game's, so close all snapshots "
        "before you capture.",
    )


def _process_stats(metadata: Metadata, managed: Managed, lists_profiler: bool) -> ProcessStats:
    """Return the process's metrics. Neither garbage nor memory that Unity reserves and does not use is a leak."""
    known = metadata.statistics
    if not known.reserved:
        return metadata.about.metrics
    garbage_bytes = max(known.managed_used - managed.bytes, 0) if len(managed) else 0
    return metadata.about.metrics._replace(
        free_bytes=max(known.reserved - known.used, 0) + garbage_bytes,
        profiler_bytes=None if lists_profiler else known.profiler_used + known.memory_profiler_used,
    )


READER = Reader(lambda start: start.startswith(MAGIC), _describe, _read)
