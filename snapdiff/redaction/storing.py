"""Writes a snapshot of any format as a `.snapdiff` file."""

from __future__ import annotations

import dataclasses
from array import array

import numpy as np

from snapdiff.graph.hashing import Index
from snapdiff.model.arrays import Ints
from snapdiff.model.snapshot import Snapshot
from snapdiff.storage.schema import COLUMNS, HEADER_KEYS
from snapdiff.storage.writer import draft_path, writing

_DTYPES = {"I": np.uint32, "Q": np.uint64}
_AT_ONCE = 1 << 20
_SPARE_IDS = 3 << 61


def _columns(snapshot: Snapshot) -> dict[str, Ints | None]:
    ids = snapshot.ids.astype(np.uint64)
    repeats = np.setdiff1d(np.arange(len(ids)), Index(ids).firsts)  # such as one address on two GPUs
    ids[repeats] = _SPARE_IDS + repeats
    empty = np.zeros(0, np.int64)
    notes = [(ids[objects], np.full(len(objects), kind), values) for kind, (objects, values) in snapshot.notes.items()]
    noted, kinds, values = map(np.concatenate, zip((ids[empty], empty, empty), *notes, strict=True))
    return {
        "object_id": ids,
        "object_type": snapshot.type_of,
        "object_size": snapshot.sizes,
        "object_stack": snapshot.stack_of,
        "object_birth": None if snapshot.births is None else snapshot.births[:],
        "object_degree": np.diff(snapshot.ref_starts),
        "object_count": snapshot.counts,
        "ref_target": ids[snapshot.ref_targets],
        "ref_label": snapshot.ref_labels,
        "root_object": ids[snapshot.roots.objects],
        "root_label": snapshot.roots.labels,
        "root_kind": snapshot.roots.kinds,
        "note_object": noted,
        "note_kind": kinds,
        "note_value": values,
        "stack_depth": np.diff(snapshot.stacks.starts),
        "stack_frame": snapshot.stacks.entries,
        "stack_weight": snapshot.stacks.weights,
    }


def store(snapshot: Snapshot, path: str) -> None:
    """Write a snapshot to `path`."""
    about, stacks = snapshot.about, snapshot.stacks
    header = {HEADER_KEYS.get(field, field): value for field, value in about._asdict().items()} | {
        "figures": about.metrics._asdict(),
        "remarks": list(map(str, about.report_notes)),
        "gpu": about.gpu and dataclasses.asdict(about.gpu),
        "libraries": [(module, library.name, library.version) for module, library in about.libraries],
        "stacks": {"are_inherited": stacks.are_inherited, "is_by_line": stacks.is_by_line},
    }
    del header["source"], header["users_names"]
    if about.malloc_sites is None:
        del header["malloc_sites"]
    tables = {"types": snapshot.types, "labels": snapshot.labels, "names": snapshot.names, "frames": stacks.frames}
    with writing(path, draft_path(path)) as writer:
        for name, column in _columns(snapshot).items():
            for start in range(0, 0 if column is None else len(column), _AT_ONCE):
                part = np.asarray(column)[start : start + _AT_ONCE].astype(_DTYPES[COLUMNS[name]])
                writer.extend(name, array(COLUMNS[name], part.tobytes()))
        writer.finish(header, tables)
