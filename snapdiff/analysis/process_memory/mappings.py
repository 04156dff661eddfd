"""Finds growth in a process's memory mappings: paging in, copy-on-write, shared memory, files and fragmentation.

Each check returns a finding, and whether that is a leak or ends by itself.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from snapdiff.analysis.explain.common_advice import COPY_ON_WRITE, SHARED_MEMORY
from snapdiff.analysis.explain.findings import finding_id, trend_fields
from snapdiff.analysis.explain.recognisers import runtime_of
from snapdiff.analysis.process_memory.gpu_driver import without_gpu_start_up
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.history import metric, slack_of
from snapdiff.analysis.trend.snapshots import Thresholds, per_interval
from snapdiff.graph.paths import object_path
from snapdiff.model.arrays import Ints
from snapdiff.model.report import Finding
from snapdiff.model.snapshot import NO_NOTES
from snapdiff.model.units import plural, short_name, size
from snapdiff.storage.schema import Note, Root

_LEAST_BYTES = 1 << 20  # over the series for what ends by itself, and per interval for the rest
_LEAST_SHARED_BYTES = 1 << 17
_MAPPED_TYPES = ("mmap.mmap", "tensor storage")


class MappedGrowth(NamedTuple):
    finding: Finding
    is_leak: bool
    outside_bytes: int = 0  # of its gain, that is no part of the process

    @property
    def leaked_in_process(self) -> int:
        return self.is_leak * (self.finding.bytes_by_snapshot[-1] - self.outside_bytes)


def _finding(growth: Growth, kind: str, title: str, advice: str, series: Ints, **fields: Any) -> Finding:
    return Finding(
        finding_id(kind, fields.get("holder") or ""),
        kind,
        title,
        advice,
        bytes_per_interval=round(per_interval(series)),
        **trend_fields(growth.trends.fit(series, _LEAST_SHARED_BYTES)),
        bytes_by_snapshot=(series - series[0]).tolist(),
        **fields,
    )


def _filling(growth: Growth) -> dict[int, Ints]:
    """Return the series of untouched bytes for each buffer that is being filled."""
    snapshot = growth.snapshot
    objects = snapshot.notes.get(Note.UNTOUCHED_BYTES, NO_NOTES).objects
    series_table = {}
    for obj, key in zip(objects.tolist(), snapshot.ids[objects].tolist(), strict=True):
        known = [heap.unfilled[key] for heap in growth.heaps if key in heap.unfilled]
        if known[-1] < known[0] and growth.tree.kind_of[obj] < Root.PROFILER and max(np.diff(known)) <= 0:
            series_table[obj] = np.array([known[0]] * (len(growth.heaps) - len(known)) + known)
    return series_table


def _paging_in(growth: Growth, filling: dict[int, Ints], leaking_nodes: Ints) -> MappedGrowth | None:
    snapshot, tree = growth.snapshot, growth.tree
    series_table = {obj: series for obj, series in filling.items() if growth.node_of[obj] not in leaking_nodes}
    untouched = np.sum(list(series_table.values()), axis=0)
    if not series_table or untouched[0] - untouched[-1] < _LEAST_BYTES:
        return None
    buffers = sorted(series_table, key=lambda obj: (-snapshot.sizes[obj], str(object_path(tree, obj))))
    full_bytes, metrics = int(snapshot.sizes[buffers].sum()), snapshot.about.metrics
    reach_bytes = (metrics.resident_bytes or 0) + int(untouched[-1])
    is_too_large = reach_bytes > (metrics.limit_bytes or reach_bytes)
    advice = f"It ends when that is full, with the process at about {size(reach_bytes)}. "
    if is_too_large:
        advice += (
            f"That is more than the {size(metrics.limit_bytes or 0)} that it may have, so lower the buffer's size."
        )
    else:
        advice += "If that is too much, lower the buffer's size."
    holder, *others = dict.fromkeys(str(object_path(tree, obj)) for obj in buffers[:6])
    type_name = snapshot.types[snapshot.type_of[tree.host[buffers[0]]]].name
    subject = f"A preallocated {short_name(type_name)} is" if len(buffers) == 1 else ""
    title = (
        f"{subject or plural(len(buffers), 'preallocated buffer') + ' are'} still filling, and paged in as that goes: "
        f"{size(full_bytes - untouched[-1])} of {size(full_bytes)} so far"
    )
    fields = {"types": [type_name], "holder": holder, "other_holders": others, "bound_bytes": full_bytes}
    fields["_used_bytes"] = full_bytes - int(untouched[-1])
    return MappedGrowth(_finding(growth, "paging-in", title, advice, -untouched, **fields), is_too_large)


def _copy_on_write(growth: Growth) -> MappedGrowth | None:
    inherited, resident = metric(growth.heaps, "inherited_bytes"), metric(growth.heaps, "resident_bytes")
    if inherited is None or resident is None:
        return None
    copied = -inherited - np.maximum(resident[0] - resident, 0)  # what it has freed is not copied
    if not growth.trends.rise(copied, _LEAST_BYTES):
        return None
    title = f"Copy-on-write: this forked worker copies its parent's pages, with {size(inherited[-1])} still to go"
    bound_bytes = int(inherited[-1] + copied[-1] - copied[0])
    return MappedGrowth(_finding(growth, "copy-on-write", title, COPY_ON_WRITE, copied, bound_bytes=bound_bytes), False)


def gain_in_mappable_objects(growth: Growth) -> int:
    """Return the bytes gained by the objects that may stand for shared memory."""
    is_mappable = np.array([info.name in _MAPPED_TYPES for info in growth.types], np.bool_)
    return int(growth.by_type.bytes_delta[is_mappable[growth.by_type.keys]].sum())


def _of_files(growth: Growth, filling: dict[int, Ints]) -> list[int]:
    """Return those of the filling buffers that are mapped files: the process has not gained as much in other pages."""
    in_files, resident = (metric(growth.heaps, name) for name in ("file_bytes", "resident_bytes"))
    if in_files is None or resident is None or in_files[-1] - in_files[0] < _LEAST_BYTES:
        return []
    snapshot, others = growth.snapshot, resident - in_files
    mapped = [obj for obj in filling if snapshot.types[snapshot.type_of[obj]].name == "mmap.mmap"]
    return mapped if 2 * (others[-1] - others[0]) < sum(filling[obj][0] - filling[obj][-1] for obj in mapped) else []


def _file_pages(growth: Growth, files: list[int]) -> MappedGrowth | None:
    series, counts = (metric(growth.heaps, name) for name in ("file_bytes", "repeated_mappings"))
    if series is None or counts is None or not (files or growth.trends.rise(series, _LEAST_BYTES)):
        return None
    is_buffer = np.array([info.space == "native" for info in growth.types], np.bool_)
    if 2 * growth.by_type.bytes_delta[is_buffer[growth.by_type.keys]].sum() >= series[-1] - series[0]:
        return None  # those objects have a finding of their own
    if growth.trends.fit(counts, Thresholds().objects).state == "growing":
        title = f"The same files are mapped again and again, {counts[-1]:,} times so far"
        advice = (
            "Each mapping lasts until it is unmapped, and a process may have only so many. Look for an mmap without a "
            "munmap, or for a file that a compiled library opens and your code never closes."
        )
        return MappedGrowth(replace(_finding(growth, "file-mappings", title, advice, series), trend="unknown"), True)
    title = "Pages of mapped files count as resident once they are used, and the system drops them when it needs room"
    advice = "Nothing to fix, unless the program opens ever more files and never closes them."
    holder = str(object_path(growth.tree, max(files, key=lambda obj: growth.snapshot.sizes[obj]))) if files else None
    return MappedGrowth(_finding(growth, "file-pages", title, advice, series, holder=holder), False)


def _shared_memory(growth: Growth, filling: dict[int, Ints]) -> MappedGrowth | None:
    mapped, segments = (metric(growth.heaps, name) for name in ("shared_memory_bytes", "segment_bytes"))
    mapped = None if mapped is None else without_gpu_start_up(growth, mapped)
    series = max((c for c in (mapped, segments) if c is not None), key=lambda c: c[-1] - c[0], default=None)
    if series is None or not growth.trends.rise(series, _LEAST_SHARED_BYTES):
        return None
    in_objects = gain_in_mappable_objects(growth) + sum(
        int(untouched[0] - untouched[-1]) for untouched in filling.values()
    )
    if in_objects >= (series[-1] - series[0]) / 2:
        return None
    found = _finding(growth, "shared-memory", "Shared memory keeps growing", SHARED_MEMORY, series)
    mapped_bytes = 0 if mapped is None else max(int(mapped[-1] - mapped[0]), 0)
    return MappedGrowth(found, True, found.bytes_by_snapshot[-1] - mapped_bytes)


def _unreturned(growth: Growth) -> MappedGrowth | None:
    free, resident = slack_of(growth.heaps), metric(growth.heaps, "resident_bytes")
    runtime = runtime_of(growth.snapshot.about)
    if free is None or resident is None or len(free) < 3 or not runtime.can_fragment:
        return None
    if (left_by_captures := metric(growth.heaps, "capture_bytes")) is not None:
        free, resident = free - left_by_captures, resident - left_by_captures
    if not all(growth.trends.rise(series, _LEAST_BYTES) for series in (free, resident)):
        return None
    if free[-1] - free[0] < (resident[-1] - resident[0]) / 2:
        return None
    title = "Memory is freed but not returned to the system, which is fragmentation"
    return MappedGrowth(_finding(growth, "fragmentation", title, runtime.slack_advice, free), False)


def find_mapped_growth(growth: Growth, leaking_nodes: Ints) -> list[MappedGrowth]:
    filling = _filling(growth)
    files = _of_files(growth, filling)
    filling = {obj: series for obj, series in filling.items() if obj not in files}
    found = (
        _paging_in(growth, filling, leaking_nodes),
        _copy_on_write(growth),
        _shared_memory(growth, filling),
        _file_pages(growth, files),
        _unreturned(growth),
    )
    return list(filter(None, found))
