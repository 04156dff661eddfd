"""Reads `.snapdiff` files. See docs/file-format.md."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from snapdiff.graph.hashing import Index
from snapdiff.model.arrays import NONE, Ints, mask_of, starts_of
from snapdiff.model.notes import note
from snapdiff.model.query_results import Gpu
from snapdiff.model.snapshot import Notes, ProcessStats, Roots, Snapshot, SnapshotInfo
from snapdiff.model.stacks import Stacks
from snapdiff.model.values import StoredValues
from snapdiff.readers.common.builder import with_links
from snapdiff.readers.common.implied_roots import with_implied_roots
from snapdiff.readers.common.json_values import libraries_of, trigger_of, typed
from snapdiff.readers.common.reader import LARGEST_HEAP_BYTES, Reader, require
from snapdiff.readers.snapdiff_file.archive import Archive, opened
from snapdiff.storage.schema import (
    MAGIC_MEMBER,
    NAMING_NOTES,
    SPACES,
    TEMPORARY_LABEL,
    Frame,
    Label,
    Note,
    Origin,
    Root,
    SiteTotal,
    Trait,
    TypeInfo,
)

_KNOWN_TRAITS = sum(Trait)
_NAME_OFFSET = 30  # of the first member's name, in a zip file


def _recognises(start: bytes) -> bool:
    return start.startswith(b"PK\x03\x04") and start.startswith(MAGIC_MEMBER.encode(), _NAME_OFFSET)


def _describe(path: str) -> SnapshotInfo:
    with opened(path) as archive:
        return _about(path, archive.header)


def _read(path: str) -> Snapshot:
    with opened(path) as archive:
        refcounts = archive.column("object_refcount")
        snapshot = _snapshot(path, archive, refcounts)
        if _is_copy(archive.header):
            return _as_copy(snapshot, archive)
    return with_implied_roots(_with_counts(snapshot), refcounts)


def _is_copy(header: dict[str, Any]) -> bool:
    return header["version"] == 2 or (header["version"] > 2 and "stacks" in header)


def _with_counts(snapshot: Snapshot) -> Snapshot:
    """Return the snapshot with the number of objects that each row stands for, if some are samples."""
    objects, values = snapshot.notes[Note.COUNT]
    if not len(objects):
        return snapshot
    require(values.max() < 1 << 32, "a sample stands for too many objects")
    # One that a compiled object turns out to point to is not lost, and stands only for itself.
    is_held = np.isin(objects, snapshot.ref_targets[mask_of(objects, len(snapshot))[snapshot.ref_targets]])
    counts, sizes = np.ones(len(snapshot), np.int64), snapshot.sizes.copy()
    counts[objects[~is_held]] = values[~is_held]
    sizes[objects[is_held]] //= np.maximum(values[is_held], 1).astype(sizes.dtype)
    notes = snapshot.notes | {Note.COUNT: Notes(objects[~is_held], values[~is_held])}
    return dataclasses.replace(snapshot, counts=counts, sizes=sizes, notes=notes)


def _as_copy(snapshot: Snapshot, archive: Archive) -> Snapshot:
    """Complete a snapshot from a redacted copy.

    A copy lists all its roots, and says what the format that it was copied from lacks.
    """
    (counts,) = _table(archive, "object", count=1 << 50)
    require(len(counts) in (0, len(snapshot)), "its object columns differ in length")
    rules = {name: typed(archive.header["stacks"][name], bool) for name in ("are_inherited", "is_by_line")}
    stacks = dataclasses.replace(snapshot.stacks, **rules)
    return dataclasses.replace(snapshot, stacks=stacks, counts=counts if len(counts) else None)


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(typed(text, str) for text in typed(values, list))


def _copied_facts(header: dict[str, Any]) -> dict[str, Any]:
    if not _is_copy(header):
        return {}
    gpu, cutoff = header["gpu"], header["cutoff"]
    require(cutoff is None or len(cutoff) == 2, "its cutoff is malformed")
    return {
        **{
            name: typed(header[name], bool)
            for name in ("gpu_in_process", "has_graph", "has_ids", "is_exact", "is_redacted")
        },
        "parts": _texts(header["parts"]),
        "gpu": None
        if gpu is None
        else Gpu(**{name: typed(value, int, optional=True) for name, value in typed(gpu, dict).items()}),
        "cutoff": None if cutoff is None else tuple(typed(value, int) for value in cutoff),
        "footprint": tuple((typed(name, str), typed(count, int)) for name, count in header["footprint"]),
    }


def _about(path: str, header: dict[str, Any]) -> SnapshotInfo:
    metrics = typed(header.get("figures", {}), dict)
    return SnapshotInfo(
        path,
        typed(header["runtime"], str),
        typed(header.get("runtime_version", ""), str),
        typed(header.get("process"), str, optional=True),
        typed(header.get("taken_at"), int, float, optional=True),
        typed(header.get("tracing_since"), int, float, optional=True),
        ProcessStats(*(typed(metrics.get(name), int, bool, optional=True) for name in ProcessStats._fields)),
        pid=typed(header.get("pid"), int, optional=True),
        every_s=typed(header.get("every_s"), int, float, optional=True),
        cpu_share=typed(header.get("cpu_share"), int, float, optional=True),
        is_window=typed(header.get("is_window", False), bool),
        malloc_sites=_site_totals(header["malloc_sites"]) if "malloc_sites" in header else None,
        dropped_bytes_per_s=typed(header.get("dropped_bytes_per_s"), int, optional=True),
        churn_sites=_site_totals(header.get("churn_sites", [])),
        is_sampled=typed(header.get("is_sampled", False), bool),
        floor_bytes=typed(header.get("floor_bytes"), int, optional=True),
        floor_sites=_site_totals(header.get("floor_sites", [])),
        ceiling_sites=_site_totals(header.get("ceiling_sites", [])),
        bytes_per_sample=typed(header.get("bytes_per_sample"), int, optional=True),
        native_sites=_site_totals(header.get("native_sites", [])),
        live_sites=_site_totals(header.get("live_sites", [])),
        trigger=trigger_of(header.get("trigger")),
        peak_at=typed(header.get("peak_at"), int, float, optional=True),
        peak_stacks=_site_totals(header.get("peak_stacks", [])),
        libraries=libraries_of(header.get("libraries", [])),
        compiled_libraries=_texts(header.get("compiled_libraries", [])),
        line_names=tuple(
            (typed(file, str), typed(line, int), _texts(names))
            for file, line, names in typed(header.get("line_names", []), list)
        ),
        code_names=_texts(header.get("code_names", [])),
        has_values=typed(header.get("has_values", False), bool),
        warnings=_texts(header.get("warnings", [])),
        report_notes=tuple(note("format", text) for text in _texts(header.get("remarks", []))),
        **_copied_facts(header),
    )


def _site_totals(rows: Any) -> tuple[SiteTotal, ...]:
    totals = tuple(SiteTotal(typed(size, int), tuple(_frames({"frames": stack}))) for size, stack in typed(rows, list))
    require(all(total.stack and total.size_bytes >= 0 for total in totals), "an allocation site is malformed")
    return totals


def _frames(tables: dict[str, Any]) -> list[Frame]:
    return [
        Frame(file, line, function, Origin(origin), tool)
        for file, line, function, origin, tool in _rows(tables, "frames", str, int, str, int, str)
    ]


def _rows(tables: dict[str, Any], name: str, *kinds: type) -> list[list[Any]]:
    rows: list[list[Any]] = typed(tables[name], list)
    shapes = {tuple(map(type, row)) for row in rows}
    require(shapes <= {kinds}, f"its table of {name} is malformed")
    return rows


def _types(tables: dict[str, Any]) -> list[TypeInfo]:
    types = [
        TypeInfo(name, space, Origin(origin), traits & _KNOWN_TRAITS, tuple(typed(base, str) for base in bases), tool)
        for name, space, origin, traits, bases, tool in _rows(tables, "types", str, str, int, int, list, str)
    ]
    require(all(info.space in SPACES for info in types), "a type is in an unknown space")
    return types


def _table(archive: Archive, prefix: str, **limits: int | None) -> list[Ints]:
    """Read columns of equal length, and check that each holds only numbers below its limit."""
    columns = [archive.column(f"{prefix}_{name}") for name in limits]
    require(len({len(column) for column in columns}) == 1, f"its {prefix} columns differ in length")
    for (name, limit), column in zip(limits.items(), columns, strict=True):
        in_range = limit is None or not len(column) or (column.min() >= 0 and column.max() < limit)
        require(in_range, f"column {prefix}_{name} has a value out of range")
    return columns


def _snapshot(path: str, archive: Archive, refcounts: Ints) -> Snapshot:
    tables = archive.tables()
    types, names = _types(tables), [typed(name, str) for name in typed(tables["names"], list)]
    labels = [Label(text, flags & 0xFF) for text, flags in _rows(tables, "labels", str, int)]
    ids, type_of, sizes, degrees = _table(
        archive, "object", id=None, type=len(types), size=LARGEST_HEAP_BYTES, degree=1 << 31
    )
    require(len(refcounts) in (0, len(ids)), "its columns differ in length")
    require(sizes.sum(dtype=np.float64) < LARGEST_HEAP_BYTES, "its sizes are not real")
    index = Index(ids)
    require(np.array_equal(index.firsts, np.arange(len(ids))), "two objects have the same id")

    objects, root_labels, kinds = _table(archive, "root", object=None, label=len(labels), kind=Root.GARBAGE)
    roots = Roots(index.find(objects), root_labels, kinds)
    require((roots.objects != NONE).all(), "a root is not among its objects")

    stacks = _stacks(archive, tables)
    (stack_of,) = _table(archive, "object", stack=len(stacks.starts) - 1)
    births = archive.column("object_birth")
    require(len(stack_of) in (0, len(ids)) and len(births) <= len(ids), "its object columns differ in length")
    notes, texts = _notes(archive, index, len(names), len(stacks.starts) - 1), list(_texts(tables.get("values", [])))
    sampled = notes.pop(Note.VALUE)  # apart from the notes, which a redacted copy keeps
    require((sampled.values < len(texts)).all(), "an object has an unknown value")
    return Snapshot(
        _about(path, archive.header),
        ids.view(np.uint64),
        type_of,
        sizes,
        *_references(archive, index, degrees, labels, refcounts),
        roots,
        types,
        labels,
        names,
        notes,
        stack_of if len(stack_of) else None,
        stacks,
        values=StoredValues(*sampled, texts) if texts else None,
        births=np.pad(births, (0, len(ids) - len(births))) if len(births) else None,
    )


def _references(
    archive: Archive, index: Index, degrees: Ints, known: list[Label], refcounts: Ints
) -> tuple[Ints, Ints, Ints]:
    targets, labels = _table(archive, "ref", target=None, label=len(known))
    targets, starts = index.find(targets), starts_of(degrees)
    require(starts[-1] == len(targets), "its references do not match their counts")
    require((targets != NONE).all(), "a reference leads to no object")

    sources, ends, link_labels = _table(archive, "link", source=None, target=None, label=len(known))
    sources, ends = index.find(sources), index.find(ends)
    links = np.flatnonzero((sources != NONE) & (ends != NONE))
    if TEMPORARY_LABEL in known and len(refcounts):
        # An operand may be borrowed, or its thread may have run on. One that the stack holds has a reference to show.
        is_temporary = link_labels[links] == known.index(TEMPORARY_LABEL)
        inward = np.sort(targets[mask_of(ends[links[is_temporary]], len(degrees))[targets]])
        listed = np.searchsorted(inward, ends[links], "right") - np.searchsorted(inward, ends[links])
        links = links[~is_temporary | (refcounts[ends[links]] > listed)]
    return with_links((starts, targets, labels), len(degrees), sources[links], ends[links], link_labels[links])


def _stacks(archive: Archive, tables: dict[str, Any]) -> Stacks:
    frames = _frames(tables)
    (depths,), (entries,) = _table(archive, "stack", depth=1 << 31), _table(archive, "stack", frame=len(frames))
    (weights,) = _table(archive, "stack", weight=1 << 31)
    require(len(weights) in (0, len(depths)), "its stack columns differ in length")
    stacks = Stacks(starts_of(depths), entries, frames, weights=weights if len(weights) else None)
    require(stacks.starts[-1] == len(entries), "its stacks do not match their depths")
    return stacks


def _notes(archive: Archive, index: Index, name_count: int, stack_count: int) -> dict[Note, Notes]:
    objects, kinds, values = _table(archive, "note", object=None, kind=None, value=1 << 63)
    require((values[np.isin(kinds, NAMING_NOTES)] < name_count).all(), "an object has an unknown name")
    require((values[kinds == Note.STORAGE_STACK] < stack_count).all(), "a container has an unknown stack")
    objects, notes = index.find(objects), {}
    for kind in Note:
        rows = np.flatnonzero((kinds == kind) & (objects != NONE))
        rows = rows[np.argsort(objects[rows], kind="stable")]
        notes[kind] = Notes(objects[rows], values[rows])
    return notes


READER = Reader(_recognises, _describe, _read)
