"""The lists that `explore` shows, as rows that can be opened.

All that takes a pass over the heap is done when it is loaded. After that, a step reads only the part that it shows,
and makes Python objects for one page of rows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.explain.samples import samples_at, samples_of
from snapdiff.analysis.queries.path_matching import PathMatcher
from snapdiff.analysis.queries.retainers import main_sites, retainers
from snapdiff.analysis.queries.totals import Sites
from snapdiff.analysis.queries.why import name_or_value, quick_path
from snapdiff.analysis.series.growth import Growth
from snapdiff.graph.buckets import Buckets, buckets, largest
from snapdiff.graph.hashing import Index
from snapdiff.graph.holders import HolderTree
from snapdiff.graph.retained import retained_tree
from snapdiff.model.arrays import NONE, Ints, mask_of, sum_by
from snapdiff.model.paths import HolderPath
from snapdiff.model.snapshot import NO_NOTES
from snapdiff.storage.schema import Frame, Note, Ref, Root

PAGE = 50
_MOST_FOUND = 10_000
_LARGEST_RECORD = 10_000  # references
_NOT_HOLDING = np.uint8(Ref.WEAK | Ref.LAST_RESORT)


@dataclass(frozen=True)
class Row:
    """One line of a list: a group of objects, one object, or the rest of a long list."""

    text: str
    type: str = ""
    bytes: int | None = None  # retained, or gained in the tree by growth
    count: int | None = None  # of a group
    obj: int = NONE  # the object, or one of the group
    children: Callable[[], list[Row]] | None = None
    members: Callable[[], Ints] | None = None  # of a group
    frame: int = NONE  # the site of a group
    is_change: bool = False
    is_rest: bool = False  # its children take its place


class Facts(NamedTuple):
    """What is known of the objects of a row."""

    path: str
    id: int | None  # None for a group
    own_bytes: int | None
    keys: list[str]
    values: list[str]
    site: Frame | None


class Browser:
    """One snapshot, indexed for browsing. With `growth`, it is the last of a series."""

    def __init__(self, tree: HolderTree, growth: Growth | None = None) -> None:
        self._tree, self._growth = tree, growth
        self.snapshot = snapshot = tree.snapshot
        self._groups = groups = retained_tree(tree)
        self._retained, self._sites = groups.object_bytes, Sites(tree)
        self._group_sites = self._sites.main(groups.group_of, len(groups.groups))
        self._members = self._steps_by(groups.group_of, len(groups.groups), groups.examples)
        self._references_to = buckets(snapshot.ref_targets, len(snapshot))
        # In the order of `_references_to`, so that a class with millions of instances takes no search for each.
        self._sources = np.repeat(np.arange(len(snapshot), dtype=np.int32), np.diff(snapshot.ref_starts))[
            self._references_to.positions
        ]
        self._ids, self._matcher = Index(snapshot.ids), PathMatcher(tree)
        self._group_nodes, self._group_types = tree.node_of[groups.examples], snapshot.type_of[groups.examples]
        self._lowered = [
            [text.lower() for text in texts]
            for texts in ([info.name for info in snapshot.types], [label.text for label in tree.labels], snapshot.names)
        ]
        self._largest = np.array(list(retainers(groups, ~groups.is_noise)), np.int64)
        self._group_sites[self._largest] = main_sites(groups, self._sites, self._largest.tolist())
        if growth:
            totals = growth.by_type.where(growth.kinds[growth.by_type.nodes] != Root.PROFILER)
            count = len(growth.nodes)
            self._gained_bytes = growth.nodes.subtree_totals(sum_by(totals.nodes, totals.bytes_delta, count))
            self._gained_counts = sum_by(totals.nodes, totals.count_delta, count)
            self._node_children = buckets(growth.nodes.parents + 1, count + 1)
            self._node_members = self._steps_by(growth.node_of, count, np.zeros(0, np.int64))
            self._node_sites = self._sites.main(growth.node_of, count)
        # Load the kernels that a step needs.
        self._matcher.nodes("[*]")
        largest(np.arange(3), 1)

    @property
    def has_growth(self) -> bool:
        return self._growth is not None

    def _steps_by(self, group_of: Ints, group_count: int, examples: Ints) -> Buckets:
        """Index the objects by group, without the hidden parts of others."""
        is_listed = self._tree.host == np.arange(len(group_of), dtype=np.int32)
        is_listed |= (~is_listed[examples])[group_of] if len(examples) else False
        return buckets(np.where(is_listed, group_of, np.int32(group_count)), group_count + 1)

    def largest(self) -> list[Row]:
        """Return the places at which memory piles up, as `show` lists them."""
        return self._group_rows(self._largest, NONE)

    def by_retained_size(self, parent: int = NONE) -> list[Row]:
        """Return the top of the dominator tree, or the groups beneath one group."""
        return self._group_rows(self._groups.below(parent), parent)

    def by_growth(self, parent: int = NONE) -> list[Row]:
        """Return the holder paths that changed from the first snapshot to the last, the largest gain first."""
        growth = self._growth
        assert growth is not None
        above = None if parent == NONE else growth.path(parent)

        def changed(node: int) -> Ints:
            nodes = self._node_children.of(node + 1)
            return np.asarray(nodes[self._gained_bytes[nodes] != 0])

        def row(node: int) -> Row:
            members = self._node_members.of(node)
            return Row(
                _relative(growth.path(node), above),
                growth.types[growth.node_types[node]].name,
                int(self._gained_bytes[node]),
                int(self._gained_counts[node]),
                int(members[-1]) if len(members) else NONE,
                partial(self.by_growth, node) if len(changed(node)) else None,
                partial(self._node_members.of, node),
                int(self._node_sites[node]),
                is_change=True,
            )

        nodes = changed(parent)
        return _page(self._gained_bytes, nodes, lambda place: row(int(nodes[place])))

    def objects(self, objects: Ints) -> list[Row]:
        """Return single objects, those that retain most first. Each opens to what it holds."""
        return _page(self._retained, objects, lambda place: self._object_row(int(objects[place]), None, self.held_by))

    def held_by(self, obj: int) -> list[Row]:
        """Return what an object refers to."""
        snapshot = self.snapshot
        start, end = snapshot.ref_starts[obj : obj + 2].tolist()
        targets = snapshot.ref_targets[start:end]

        def row(place: int) -> Row:
            return self._object_row(int(targets[place]), self._label(start + place), self.held_by)

        if len(targets) > _LARGEST_RECORD:
            return _page(self._retained, targets, row)
        # Its class and the names of its attributes are not what it is opened for.
        flags = snapshot.label_flags[snapshot.ref_labels[start:end]]
        return _page(self._retained[targets] * (flags & _NOT_HOLDING == 0), np.arange(len(targets)), row)

    def holders_of(self, obj: int) -> list[Row]:
        """Return what refers to an object, with the holder that is nearest to a root first. Each opens to its own."""
        tree, (start, end) = self._tree, self._references_to.starts[obj : obj + 2].tolist()
        sources, refs = self._sources[start:end], self._references_to.positions[start:end]

        def row(place: int) -> Row:
            source, ref = int(sources[place]), int(refs[place])
            text = f"{quick_path(tree, source)} by {self._label(ref)}"
            return self._object_row(source, text, self.holders_of)

        parent, rows = int(tree.objects.parents[obj]), _page(self._retained, sources, row)
        if parent == NONE:
            return [Row(f"It is the root {quick_path(tree, obj)}"), *rows]
        first = [one for one in rows if one.obj == parent] or [row(int((sources == parent).argmax()))]
        return first + [one for one in rows if one.obj != parent]

    def search(self, text: str) -> list[Row]:
        """Return the objects with this id, name or value, and the groups with this path, type or last step."""
        tree, snapshot, words = self._tree, self.snapshot, text.strip()
        types, labels, names = (
            np.array([words.lower() in name for name in table], np.bool_) for table in self._lowered
        )
        at_path = mask_of(self._matcher.nodes(words), len(tree.nodes)) | labels[tree.node_labels]
        groups = np.flatnonzero(at_path[self._group_nodes] | types[self._group_types])
        named, name_numbers = snapshot.notes.get(Note.NAME, NO_NOTES)
        found = [named[names[name_numbers]], self._with_id(words)]
        found += [snapshot.values.containing(words)] if snapshot.values else []
        objects = np.unique(np.concatenate([part[:_MOST_FOUND] for part in found]))
        return self._group_rows(groups, NONE) + self.objects(objects)

    def facts(self, row: Row) -> Facts | None:
        if row.obj == NONE:
            return None
        snapshot, is_one = self.snapshot, row.members is None or len(row.members()) == 1
        samples = samples_of(self._tree, row.obj) if is_one else samples_at(self._tree, np.array([row.obj]))
        frame = row.frame
        if frame == NONE and is_one and self._sites.of_object is not None:
            frame = int(self._sites.of_object[row.obj])
        return Facts(
            str(quick_path(self._tree, row.obj)),
            int(snapshot.ids.view(np.int64)[row.obj]) if is_one else None,
            int(snapshot.sizes[row.obj]) if is_one else None,
            samples.keys,
            samples.values,
            None if frame == NONE else snapshot.stacks.frames[frame],
        )

    def likely_site(self, row: Row) -> Frame | None:
        """Return the line that made most of an object's group, for an object that has no site of its own."""
        frame = NONE if row.obj == NONE else int(self._group_sites[self._groups.group_of[row.obj]])
        return None if frame == NONE else self.snapshot.stacks.frames[frame]

    def _with_id(self, text: str) -> Ints:
        try:
            found = self._ids.find(np.array([int(text, 0)], np.int64))
        except (ValueError, OverflowError):
            return np.zeros(0, np.int32)
        return np.asarray(found[found != NONE])

    def _group_rows(self, chosen: Ints, parent: int) -> list[Row]:
        groups = self._groups
        above = None if parent == NONE else groups.path(parent)

        def row(group: int) -> Row:
            return Row(
                _relative(groups.path(group), above),
                groups.type_name(group),
                int(groups.retained_bytes[group]),
                int(groups.counts[group]),
                int(groups.examples[group]),
                partial(self.by_retained_size, group) if len(groups.below(group)) else None,
                partial(self._members.of, group),
                int(self._group_sites[group]),
            )

        return _page(groups.retained_bytes, chosen, lambda place: row(int(chosen[place])))

    def _object_row(self, obj: int, text: str | None, opens_to: Callable[[int], list[Row]]) -> Row:
        snapshot = self.snapshot
        text = str(quick_path(self._tree, obj)) if text is None else text
        value = name_or_value(self._tree, obj)
        has_more = opens_to == self.holders_of or snapshot.ref_starts[obj + 1] > snapshot.ref_starts[obj]
        return Row(
            f"{text} = {value}" if value and opens_to == self.held_by else text,
            snapshot.types[snapshot.type_of[obj]].name,
            int(self._retained[obj]),
            obj=obj,
            children=partial(opens_to, obj) if has_more else None,
        )

    def _label(self, ref: int) -> str:
        label = self.snapshot.labels[self.snapshot.ref_labels[ref]]
        return (label.text or "<internal>") + " (weak)" * bool(label.flags & Ref.WEAK)


def _relative(path: HolderPath, above: HolderPath | None) -> str:
    """Return a path from where the one above it ends, or whole if it does not go through that."""
    if above and len(path.steps) > len(above.steps) and path.steps[: len(above.steps)] == above.steps:
        return "".join(step.text for step in path.steps[len(above.steps) :])
    return str(path)


def _page(weights: Ints, items: Ints, row_at: Callable[[int], Row], start: int = 0) -> list[Row]:
    """Return one page of the items with the largest `weights[item]`, and a row that opens to the next page.

    `row_at` is given an item's place in `items`.
    """
    rows = list(map(row_at, largest(weights, start + PAGE, items)[start:].tolist()))
    if (left := len(items) - start - PAGE) > 0:
        rows.append(Row(f"{left:,} more", children=partial(_page, weights, items, row_at, start + PAGE), is_rest=True))
    return rows
