"""Reads the `.snap` files of Unity's Memory Profiler, formats 8 to 18.

`container` unpacks the file. `managed`, `layouts` and `crawl` read the C# heap; `natives`, `hierarchy` and `engine` the
engine's objects; and `allocations` and `sites` the raw native memory. A shell is the C# half of a native object.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np

from snapdiff.model.arrays import NONE
from snapdiff.model.snapshot import ProcessStats, Snapshot, SnapshotInfo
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

_WITHOUT = {
    MANAGED_OBJECTS: "leaks in C# objects cannot be seen",
    NATIVE_OBJECTS: "leaked materials, textures and game objects cannot be seen",
    NATIVE_ALLOCATIONS: "the buffers of tensors and native containers are not tied to their owners",
}


def _describe(path: str) -> SnapshotInfo:
    return read_metadata(path, Container(path)).about


def _read(path: str) -> Snapshot:
    container, builder = Container(path), Builder()
    metadata, managed = read_metadata(path, container), Managed(container, builder)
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
    allocations.add(allocations.rows_of_roots(natives.root_ids), pointers)

    recorded = {MANAGED_OBJECTS: len(managed), NATIVE_OBJECTS: len(natives), NATIVE_ALLOCATIONS: len(allocations)}
    parts = tuple(part for part, count in recorded.items() if count)
    about = metadata.about._replace(
        parts=parts, warnings=(*metadata.about.warnings, *_warnings(parts, managed, natives))
    )
    snapshot = builder.finish(about, managed.references, are_inherited=False)
    metrics = _process_stats(metadata, managed, allocations.has_roots)
    return with_implied_roots(dataclasses.replace(snapshot, about=about._replace(metrics=metrics)))


def _warnings(parts: tuple[str, ...], managed: Managed, natives: Natives) -> Iterator[str]:
    for part, consequence in _WITHOUT.items():
        if part == MANAGED_OBJECTS and managed.has_unknown_layout:
            yield f"has a managed heap that is neither Mono's nor IL2CPP's, so {consequence}."
        elif part not in parts:
            yield f"has no {part}, so {consequence}. Turn that capture flag on."
    if not len(natives.sources) and natives.are("GameObject").any():
        yield "has no connections between native objects, so those that are in use look as if nothing held them."
    if managed.bad_pointers:
        yield "has managed references that lead to no object. They are skipped, and what lies behind them is missing."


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
