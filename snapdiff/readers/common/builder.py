"""Assembles a snapshot from groups of objects and references, for formats that do not store it as one graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from snapdiff.model.arrays import NONE, Ints, starts_of
from snapdiff.model.snapshot import Notes, Roots, Snapshot, SnapshotInfo
from snapdiff.model.stacks import Stacks
from snapdiff.readers.common.limits import check_rows
from snapdiff.readers.common.reader import LARGEST_HEAP_BYTES, require
from snapdiff.storage.interning import Table
from snapdiff.storage.schema import Frame, Label, Note, Ref, Root, TypeInfo

References = tuple[Ints, Ints, Ints]  # starts, targets and labels


def with_links(references: References, count: int, sources: Ints, ends: Ints, link_labels: Ints) -> References:
    """Add references that come in any order, ahead of their source's own, so that a link's name wins over none."""
    starts, targets, labels = references
    check_rows(len(targets) + len(sources))
    if len(sources) or len(starts) <= count:
        starts = np.concatenate([starts, np.full(count + 1 - len(starts), starts[-1])])
    if not len(sources):
        return starts, targets, labels
    order = np.argsort(sources, kind="stable")
    ahead = starts[sources[order]]
    starts += np.repeat(np.arange(len(order) + 1, dtype=np.int32), np.diff(sources[order], prepend=NONE, append=count))
    return starts, np.insert(targets, ahead, ends[order]), np.insert(labels, ahead, link_labels[order])


class _Rows:
    def __init__(self, *dtypes: type) -> None:
        self._dtypes = dtypes
        self._parts: list[list[Ints]] = [[] for _ in dtypes]

    def add(self, *columns: Any) -> None:
        """Append rows, given as columns. A single value stands for a whole column."""
        for parts, column in zip(self._parts, columns, strict=True):
            is_whole = isinstance(column, np.ndarray) and column.shape == (len(columns[0]),)
            parts.append(column if is_whole else np.broadcast_to(column, len(columns[0])))

    def columns(self) -> list[Ints]:
        """Return the joined columns. Call this only once: each part is released as soon as it is copied."""
        return [_joined(self._parts.pop(0), dtype) for dtype in self._dtypes]


def _joined(parts: list[Ints], dtype: type) -> Ints:
    if len(parts) == 1 and not any(parts[0].strides) and not parts[0][:1].any():
        return np.zeros(len(parts[0]), dtype)  # takes no memory until it is written to
    if len(parts) == 1:  # a whole column needs no copy
        return np.require(parts[0], dtype, ["C", "W"])
    return np.concatenate([np.zeros(0, dtype), *parts], dtype=dtype, casting="unsafe")


class Builder:
    """Collects objects, references, roots and notes, which `finish` turns into a `Snapshot`."""

    def __init__(self) -> None:
        self.types: Table[TypeInfo] = Table()
        self.labels: Table[Label] = Table()
        self.names: Table[str] = Table()
        self.count = 0
        self._frames: Table[Frame] = Table()
        self._stacks: Table[tuple[int, ...]] = Table({(): 0})
        self._objects = _Rows(np.int64, np.int32, np.int64, np.int32)
        self._links, self._roots = _Rows(np.int32, np.int32, np.int32), _Rows(np.int32, np.int32, np.int32)
        self._notes: defaultdict[Note, _Rows] = defaultdict(lambda: _Rows(np.int32, np.int64))

    def label(self, text: str, flags: int = Ref.PLAIN) -> int:
        """Return the number of a label, adding the label if it is new."""
        return self.labels[Label(text, int(flags))]

    def stack(self, frames: Iterable[Frame]) -> int:
        """Return the number of the stack with these frames, which are given innermost first."""
        return self._stacks[tuple(self._frames[frame] for frame in frames)]

    def add(self, ids: Ints, types: Any, sizes: Any, stacks: Any = 0) -> Ints:
        """Add objects and return their numbers."""
        check_rows(self.count + len(ids))
        self._objects.add(ids, types, sizes, stacks)
        self.count += len(ids)
        return np.arange(self.count - len(ids), self.count, dtype=np.int32)

    def add_scopes(self, type_name: str, texts: Sequence[str], kinds: Any) -> Ints:
        """Add and return roots of size 0 that hold objects without being real objects, such as scenes."""
        ids = -(1 << 62) + self.count + np.arange(len(texts))
        scopes = self.add(ids, self.types[TypeInfo(type_name)], 0)
        self.root(scopes, [self.label(text) for text in texts], kinds)
        return scopes

    def site_names(self) -> list[str]:
        """Return, for each stack so far, the function of its site."""
        stacks = self.stacks()
        return [stacks.frames[site].function if site != NONE else "" for site in stacks.sites.tolist()]

    def link(self, sources: Ints, targets: Any, labels: Any) -> None:
        """Add a reference from each source to its target."""
        self._links.add(sources, targets, labels)

    def root(self, objects: Ints, labels: Any, kinds: Root | Any) -> None:
        """Mark objects as roots."""
        self._roots.add(objects, labels, kinds)

    def note(self, kind: Note, objects: Ints, values: Any) -> None:
        """Attach a value of the given kind to each object."""
        self._notes[kind].add(objects, values)

    def stacks(self, **rules: bool) -> Stacks:
        entries = np.array([frame for stack in self._stacks for frame in stack], np.int32)
        return Stacks(
            starts_of(np.array(list(map(len, self._stacks)))), entries, list(self._frames), weights=None, **rules
        )

    def finish(
        self, about: SnapshotInfo, references: References | None = None, counts: Ints | None = None, **rules: bool
    ) -> Snapshot:
        """Return the snapshot. `references` are those of the first objects. `rules` are for the stacks."""
        ids, type_of, sizes, stack_of = self._objects.columns()
        require(
            sizes.min(initial=0) >= 0 and sizes.sum(dtype=np.float64) < LARGEST_HEAP_BYTES, "its sizes are not real"
        )
        references = references or (np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int32))
        notes = {}
        for kind, rows in self._notes.items():
            objects, values = rows.columns()
            order = np.argsort(objects, kind="stable")
            notes[kind] = Notes(objects[order], values[order])
        return Snapshot(
            about,
            ids.view(np.uint64),
            type_of,
            sizes,
            *with_links(references, self.count, *self._links.columns()),
            Roots(*self._roots.columns()),
            list(self.types),
            list(self.labels),
            list(self.names),
            notes,
            stack_of if len(self._stacks) > 1 else None,
            self.stacks(**rules),
            counts,
        )
