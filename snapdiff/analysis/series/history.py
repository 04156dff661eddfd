"""Matches the holder trees of a series, one summary at a time, keeping only what changes between them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from snapdiff.analysis.series.summary import NO_TOTALS, GroupTotals, Members, Summary
from snapdiff.graph.hashing import Index, factorize, pair
from snapdiff.graph.trees import Forest
from snapdiff.model.arrays import NONE, Ints, Mask, sum_by
from snapdiff.model.snapshot import SnapshotInfo
from snapdiff.storage.interning import Table
from snapdiff.storage.schema import Frame, Label, Ref, Root, TypeInfo

Entry = TypeVar("Entry", bound=Hashable)

ITEM_LABEL = Label("[*]", Ref.ITEM)
_FEWEST_GENERATED_NAMES = 8


class Vocabulary(Table[Entry]):
    """Gives the entries of each snapshot's own tables numbers that hold for the whole series."""

    def number(self, entries: Iterable[Entry]) -> Ints:
        """Return each entry's number, followed by a NONE, so that indexing the result with NONE gives NONE."""
        return np.array([*map(self.__getitem__, entries), NONE], np.int32)


class Paths(NamedTuple):
    """Every path that any snapshot had. Parents come before their children."""

    hashes: Ints
    parents: Ints
    labels: Ints
    kinds: Ints
    types: Ints
    first_seen: Ints


class Totals(NamedTuple):
    """Counts and bytes for some paths."""

    paths: Ints
    counts: Ints
    bytes: Ints


class NumberedSummary(NamedTuple):
    """One summary, with its paths, types and sites renumbered for the whole series."""

    path_of: Ints  # for each node of its own tree
    parents: Ints
    node_labels: Ints
    fingerprints: Ints
    by_type: GroupTotals
    by_site: GroupTotals | None
    by_name: GroupTotals
    members: Members
    totals: Totals


class HeapTotals(NamedTuple):
    """The totals of one snapshot, which are set against the process's own memory statistics."""

    about: SnapshotInfo
    objects: int
    bytes: int
    unfilled: dict[int, int]
    lost_bytes: int
    latest_birth: int
    gpu_bytes: int  # of the objects that are not in `bytes`


def metric(heaps: list[HeapTotals], name: str) -> Ints | None:
    """Return one of the process's statistics for each snapshot, or None if any snapshot lacks it."""
    values = [getattr(heap.about.metrics, name) for heap in heaps]
    return None if None in values else np.array(values, np.int64)


def slack_of(heaps: list[HeapTotals]) -> Ints | None:
    """Return the allocator's free bytes, or None if they outgrow the process, and so were never written to."""
    free, resident = metric(heaps, "free_bytes"), metric(heaps, "resident_bytes")
    return None if free is None or (resident is not None and free[-1] - free[0] > resident[-1]) else free


def filled_bytes(heaps: list[HeapTotals]) -> Ints:
    """Return the bytes paged in since the first snapshot, in the preallocated buffers that all snapshots have."""
    lasting = set.intersection(*(set(heap.unfilled) for heap in heaps))
    unfilled = np.array([sum(heap.unfilled[key] for key in lasting) for heap in heaps], np.int64)
    return np.asarray(unfilled[0] - unfilled)


def delta_of_tables(heaps: list[HeapTotals]) -> int:
    """Return by how many bytes the native tables of profilers, snapdiff's sampler among them, have grown."""
    series = (metric(heaps, name) for name in ("profiler_bytes", "sampler_bytes"))
    return sum(int(values[-1] - values[0]) for values in series if values is not None)


def is_in_process(types: list[TypeInfo], about: SnapshotInfo) -> Mask:
    """Whether the objects of each type count towards the process's own memory."""
    return np.array([info.space != "gpu" or about.gpu_in_process for info in types], np.bool_)


def path_steps(parents: Ints, kinds: Ints, labels: Ints) -> Ints:
    """Return a number for the last step of each path, from its label and the kind of its root.

    A kind that it inherits is left out, or the entries of a container that moves to another root would seem new.
    """
    return pair(np.where(kinds == np.append(kinds, NONE)[parents], NONE, kinds), labels)


class History:
    """Collects the summaries of a series, in time order."""

    def __init__(self) -> None:
        self.labels: Vocabulary[Label] = Vocabulary()
        self.types: Vocabulary[TypeInfo] = Vocabulary()
        self.sites: Vocabulary[Frame] = Vocabulary()
        self.names: Vocabulary[str] = Vocabulary()
        self.paths = Paths(np.zeros(0, np.int64), *(np.zeros(0, np.int32),) * 5)
        self.heaps: list[HeapTotals] = []
        self.changes: list[Totals] = []  # from nothing to the first snapshot, and from each to the next
        self.summaries: list[NumberedSummary] = []  # the first, the last but one and the last
        self.windows_by_site = NO_TOTALS  # in older files, the sum of what all windows of tracing saw
        self.least_limits: dict[int, list[int]] = {}  # by path, from each snapshot that has one
        self._times_seen = np.zeros(0, np.int64)
        self._found_before = np.zeros(0, np.int64)  # the hashes of the latest summary's own paths

    def add(self, summary: Summary) -> None:
        labels = self.labels.number(summary.labels)[summary.node_labels]
        types, sites = self.types.number(summary.types), self.sites.number(summary.sites)
        path_of = self._place(summary, labels, types[summary.node_types])
        by_type = summary.by_type._replace(nodes=path_of[summary.by_type.nodes], keys=types[summary.by_type.keys])
        by_site = summary.by_site
        if by_site is not None:
            by_site = by_site._replace(nodes=path_of[by_site.nodes], keys=sites[by_site.keys])
            if summary.about.is_window:
                self._add_window(by_site)
        names = self.names.number(summary.names)
        by_name = summary.by_name._replace(nodes=path_of[summary.by_name.nodes], keys=names[summary.by_name.keys])
        members = summary.members._replace(nodes=path_of[summary.members.nodes], types=types[summary.members.types])
        totals = Totals(by_type.nodes, by_type.counts, by_type.used_bytes)
        self.changes.append(self._change_to(totals))
        for node, limit in summary.least_limits.items():
            self.least_limits.setdefault(int(path_of[node]), []).append(limit)
        numbered = NumberedSummary(
            path_of, summary.nodes.parents, labels, summary.fingerprints, by_type, by_site, by_name, members, totals
        )
        self.summaries = [*self.summaries[:1], *self.summaries[1:][-1:], numbered]
        in_process = is_in_process(summary.types, summary.about)[summary.by_type.keys]
        objects, size_bytes = int(by_type.counts.sum()), int(by_type.bytes[in_process].sum())
        gpu_bytes = int(by_type.bytes[~in_process].sum())
        self.heaps.append(
            HeapTotals(
                summary.about,
                objects,
                size_bytes,
                summary.unfilled,
                summary.lost_bytes,
                summary.latest_birth,
                gpu_bytes,
            )
        )

    def _add_window(self, by_site: GroupTotals) -> None:
        is_known = by_site.keys != NONE
        both = GroupTotals(
            *(np.append(old, new[is_known]) for old, new in zip(self.windows_by_site, by_site, strict=True))
        )
        groups, firsts = factorize(pair(both.nodes, both.keys))
        totals = (sum_by(groups, column, len(firsts)) for column in both[2:])
        self.windows_by_site = GroupTotals(both.nodes[firsts], both.keys[firsts], *totals)

    def _place(self, summary: Summary, labels: Ints, types: Ints) -> Ints:
        """Find each node's path, adding those that are new."""
        steps = path_steps(summary.nodes.parents, summary.node_kinds, labels)
        as_found = summary.nodes.path_hashes(steps)
        moved = self._hashes_of_moved_containers(summary, as_found)
        hashes = as_found if moved is None else summary.nodes.path_hashes(steps, moved)
        self._found_before = as_found
        known = len(self.paths.hashes)
        numbers, firsts = factorize(np.concatenate([self.paths.hashes, hashes]))
        path_of, new = numbers[known:], firsts[known:] - known
        parents = np.append(path_of, NONE)[summary.nodes.parents[new]]
        added = Paths(
            hashes[new], parents, labels[new], summary.node_kinds[new], types[new], np.full(len(new), len(self.heaps))
        )
        self.paths = Paths(*(np.concatenate(columns) for columns in zip(self.paths, added, strict=True)))
        self._times_seen = np.append(self._times_seen, np.zeros(len(new), np.int64))
        self._times_seen[path_of] += 1
        return path_of

    def _hashes_of_moved_containers(self, summary: Summary, as_found: Ints) -> Ints | None:
        """Return the earlier path's hash for each container that was also in the snapshot before.

        A container then keeps its history when a temporary reference happens to reach it first. If its earlier path
        leads to something else now, that path goes on with its own history: the address may only have been reused.
        """
        if not self.summaries or summary.about.process != self.heaps[-1].about.process:
            return None
        before = self.summaries[-1]
        earlier = Index(before.fingerprints).find(summary.fingerprints)
        same = (earlier != NONE) & (summary.fingerprints != 0)
        was_at = self._found_before[earlier[same]]
        same[same] = (was_at == as_found[same]) | (Index(as_found).find(was_at) == NONE)
        hashes = np.zeros(len(earlier), np.int64)
        hashes[same] = self.paths.hashes[before.path_of[earlier[same]]]
        return hashes

    def _change_to(self, totals: Totals) -> Totals:
        count = len(self.paths.hashes)
        counts, sizes = (sum_by(totals.paths, values, count) for values in totals[1:])
        if self.summaries:
            before = self.summaries[-1].totals
            counts -= sum_by(before.paths, before.counts, count)
            sizes -= sum_by(before.paths, before.bytes, count)
        changed = np.flatnonzero(counts | sizes)
        return Totals(changed, counts[changed], sizes[changed])

    def generalized_labels(self) -> Ints:
        """Return each path's label, or `[*]` where the whole series shows that a name is data."""
        paths, count = self.paths, len(self.paths.hashes)
        item = self.labels.number([ITEM_LABEL])[0]
        flags = np.array([label.flags for label in self.labels], np.int64)[paths.labels]
        inner = (paths.parents != NONE) & (paths.kinds != Root.PROFILER)
        # Keys that come and go.
        passing = inner & (flags & Ref.KEY != 0) & (self._times_seen < self._times_seen[paths.parents])
        has_items = np.bincount(paths.parents[inner & (paths.labels == item)], minlength=count) > 0
        # Those that came together and have stayed since count as one, like the columns of a `defaultdict(list)`.
        has_stayed = (paths.first_seen + self._times_seen == len(self.heaps)) & (self._times_seen > 1)
        arrivals = pair(paths.parents, np.where(has_stayed, paths.first_seen, -1 - np.arange(count)))[passing]
        changes = np.bincount(paths.parents[passing][factorize(arrivals)[1]], minlength=count)
        is_data = passing & (has_items | (changes > 1))[paths.parents]
        # Attributes that a program makes up as it runs.
        late = np.flatnonzero(inner & (flags == Ref.PLAIN) & (paths.first_seen > paths.first_seen[paths.parents]))
        alike, _ = factorize(pair(paths.parents[late], paths.types[late]))
        is_data[late[np.bincount(alike)[alike] >= _FEWEST_GENERATED_NAMES]] = True
        return np.where(is_data, item, paths.labels)

    def forest(self) -> Forest:
        return Forest(self.paths.parents)
