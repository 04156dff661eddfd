"""The table of native objects: the engine's half of every `UnityEngine.Object`."""

from __future__ import annotations

import struct
from collections.abc import Iterator

import numpy as np

from snapdiff.graph.hashing import Index
from snapdiff.model.arrays import NONE, Ints, Mask
from snapdiff.readers.unity.container import Container

PERSISTENT, MANAGER, TOP_OF_HIERARCHY = 2, 4, 8

_TYPE_NAME, _TYPE_BASE, _TYPE, _HIDE_FLAGS, _FLAGS, _ID, _NAME, _ADDRESS, _SIZE, _ROOT = range(5, 15)
_FROM, _TO, _HANDLE, _RECORD_OF, _RECORDS = 16, 17, 58, 81, 82
_CONNECTS_BY_ID = 10  # the format version
_DEEPEST = 32
# By type and by the version of its record: where the dimensions are, and how they read.
_PIXELS = "<ii", "{} x {} pixels"
_SHAPES = {
    ("Texture2D", 1): (12, *_PIXELS),
    ("RenderTexture", 1): (12, *_PIXELS),
    ("RenderTexture", 2): (4, *_PIXELS),
    ("RenderTexture", 3): (4, *_PIXELS),
    ("Mesh", 1): (4, "<i", "{:,} vertices"),
}


class Natives:
    """The native objects and their connections, sorted by id, since the file's order differs between captures."""

    def __init__(self, container: Container, version: int, handle_count: int) -> None:
        self._container = container
        self.type_names = [*container.texts(_TYPE_NAME), "(unknown)"]
        known = len(self.type_names) - 1
        self._bases = np.append(_checked(container.column(_TYPE_BASE, known, NONE), known), NONE).tolist()
        ids = container.numbers(_ID)
        self._order = np.argsort(ids, kind="stable")
        self.ids = ids[self._order]
        self.types = _checked(self._column(_TYPE, NONE), known) % (known + 1)
        self.flags, self.hide_flags, self.root_ids = map(self._column, (_FLAGS, _HIDE_FLAGS, _ROOT))
        self.addresses, self.sizes = self._column(_ADDRESS), container.sizes(_SIZE, len(ids))[self._order]
        self.handles = _checked(self._column(_HANDLE, NONE), handle_count)
        names = container.texts(_NAME, len(ids))
        self.names = [names[row] for row in self._order.tolist()]

        sources = container.numbers(_FROM)
        targets = container.column(_TO, len(sources))
        if version >= _CONNECTS_BY_ID:
            sources, targets = self.with_ids(sources), self.with_ids(targets)
        else:  # rows, after those of the handles
            row_of = np.append(np.argsort(self._order), NONE)
            sources, targets = (row_of[_checked(ends - handle_count, len(ids))] for ends in (sources, targets))
        rows = np.flatnonzero((sources != NONE) & (targets != NONE) & (sources != targets))
        rows = rows[np.argsort(sources[rows], kind="stable")]
        self.sources, self.targets = sources[rows], targets[rows]

    def __len__(self) -> int:
        return len(self.ids)

    def with_ids(self, ids: Ints) -> Ints:
        """Return the object with each instance id, or NONE."""
        return Index(self.ids).find(ids)

    def lineage(self, number: int) -> tuple[str, ...]:
        """Return the name of a type, and those of its bases."""
        names = [self.type_names[number]]
        while (number := self._bases[number]) != NONE and len(names) < _DEEPEST:
            names.append(self.type_names[number])
        return tuple(names)

    def are(self, *names: str) -> Mask:
        """Return a mask of the objects whose type is, or derives from, one of `names`."""
        matches = [not set(names).isdisjoint(self.lineage(number)) for number in range(len(self.type_names))]
        return np.asarray(np.array(matches, np.bool_)[self.types])

    def shapes(self) -> Iterator[tuple[int, str]]:
        """Yield the dimensions of textures and meshes, which often have no name."""
        records = self._container.blobs(_RECORDS)
        record_of = _checked(self._column(_RECORD_OF, NONE), len(records))
        for obj in np.flatnonzero(record_of != NONE).tolist():
            record, name = records[record_of[obj]], self.type_names[self.types[obj]]
            if shape := _SHAPES.get((name, int.from_bytes(record[:4], "little"))):
                at, layout, text = shape
                if len(record) >= at + struct.calcsize(layout):
                    yield obj, text.format(*struct.unpack_from(layout, record, at))

    def _column(self, entry: int, default: int = 0) -> Ints:
        return self._container.column(entry, len(self._order), default)[self._order]


def _checked(rows: Ints, count: int) -> Ints:
    return np.where((rows >= 0) & (rows < count), rows, NONE)
