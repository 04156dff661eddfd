"""The managed objects, references and roots that CoreCLR lists in a capture, from format 19 on.

The lists have no names of fields and no lengths of arrays, so the heap's bytes are crawled wherever that works.
"""

from __future__ import annotations

import numpy as np

from snapdiff.graph.hashing import Index
from snapdiff.graph.reach import reachable_by_pairs
from snapdiff.model.arrays import NONE, Ints, starts_of
from snapdiff.model.units import short_name
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.unity.container import Container
from snapdiff.readers.unity.crawl import Crawled
from snapdiff.readers.unity.layouts import ManagedTypes
from snapdiff.storage.schema import Ref

_FIRST_VERSION = 19  # older formats use the same numbers for other entries
_ADDRESS, _TYPE, _ROOT_OBJECT, _ROOT_KIND, _, _FROM, _TO = range(93, 100)
_FINALIZER, _WEAK = 2, 2 << 16


class ListedHeap:
    """The lists of a capture. They are empty for Mono and IL2CPP."""

    def __init__(self, container: Container, version: int) -> None:
        self._container = container
        self._addresses = container.numbers(_ADDRESS, signed=False) if version >= _FIRST_VERSION else np.zeros(0, int)

    def __len__(self) -> int:
        return len(self._addresses)

    def root_addresses(self) -> Ints:
        """Return the objects that the runtime keeps alive. One that waits for its finalizer is garbage already."""
        if not len(self):
            return self._addresses
        rows = self._rows(_ROOT_OBJECT, len(self))
        kinds = self._container.column(_ROOT_KIND, len(rows), signed=False)
        return np.asarray(self._addresses[rows[(rows != NONE) & (kinds & 0xFFFF != _FINALIZER) & (kinds & _WEAK == 0)]])

    def reachable_from(self, roots: Ints, types: ManagedTypes, builder: Builder) -> Crawled:
        """Return the objects that these addresses lead to, each with the least size that its type can have."""
        type_of = self._rows(_TYPE, len(types), len(self))
        sources = self._rows(_FROM, len(self))
        targets, starts = self._rows(_TO, len(self), len(sources)), Index(self._addresses).find(roots)
        is_known = np.append(type_of != NONE, False)
        edges = np.flatnonzero(is_known[sources] & is_known[targets])
        is_live = reachable_by_pairs(len(self), sources[edges], targets[edges], starts[is_known[starts]])
        edges = edges[is_live[sources[edges]]]
        edges = edges[np.argsort(sources[edges], kind="stable")]
        number_of = np.append(np.where(is_live, np.cumsum(is_live) - 1, NONE), NONE).astype(np.int32)
        sources, targets, type_of = number_of[sources[edges]], number_of[targets[edges]], type_of[is_live]

        steps = np.zeros(len(types), np.int32)
        for number in np.unique(type_of).tolist():
            is_array = types.is_array[number]  # most are the storage of a collection
            steps[number] = builder.label("", Ref.HIDDEN) if is_array else builder.label(_step(types, number))
        labels = np.where(types.is_array[type_of[sources]], builder.label("[*]", Ref.ITEM), steps[type_of[targets]])
        sizes = np.where(types.is_array, types.header_sizes, types.sizes)[type_of]
        references = starts_of(np.bincount(sources, minlength=len(type_of))), targets, labels.astype(np.int32)
        readings = np.zeros((3, 0), np.int64)
        columns = self._addresses[is_live], type_of.astype(np.int32), sizes
        return Crawled._make([*columns, *references, *readings, number_of[starts]])

    def _rows(self, entry: int, count: int, length: int | None = None) -> Ints:
        """Return a column of rows of a table with `count` rows. The largest number of its width means none."""
        container = self._container
        rows = (
            container.numbers(entry, signed=False) if length is None else container.column(entry, length, NONE, False)
        )
        return np.where((rows >= 0) & (rows < count), rows, NONE)


def _step(types: ManagedTypes, number: int) -> str:
    return f"->{short_name(types.names[number])}"
