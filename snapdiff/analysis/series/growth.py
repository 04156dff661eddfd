"""One holder tree for the whole series, with each node's counts and bytes over time."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.series.history import History, path_steps
from snapdiff.analysis.series.summary import NO_TOTALS, GroupTotals, Members
from snapdiff.analysis.trend.snapshots import SnapshotTrends
from snapdiff.graph.grouping import positions_with
from snapdiff.graph.hashing import factorize, pair, positions_in
from snapdiff.graph.holders import HolderTree
from snapdiff.graph.paths import node_path
from snapdiff.graph.trees import Forest
from snapdiff.model.arrays import NONE, Ints, Mask, mask_of, spans, starts_of, sum_by
from snapdiff.model.config import Rule
from snapdiff.model.paths import HolderPath
from snapdiff.model.snapshot import NO_NOTES, Births
from snapdiff.storage.schema import Note, Ref, Root, Trait

_MINOR_SHARE, _RARELY, _MOST = 0.05, 0.2, 0.8
FEWEST_SAMPLES = 4  # whose births say anything of a node


class BeforeAfter(NamedTuple):
    """Counts and bytes by node and key, in the first snapshot and in the last."""

    nodes: Ints
    keys: Ints
    count_before: Ints
    count_after: Ints
    bytes_before: Ints
    bytes_after: Ints

    def where(self, rows: Ints) -> BeforeAfter:
        return BeforeAfter(*(column[rows] for column in self))

    def totals_by(self, keys: Ints) -> BeforeAfter:
        groups, firsts = factorize(keys)
        return BeforeAfter(
            self.nodes[firsts], keys[firsts], *(sum_by(groups, column, len(firsts)) for column in self[2:])
        )

    @property
    def count_delta(self) -> Ints:
        return np.asarray(self.count_after - self.count_before)

    @property
    def bytes_delta(self) -> Ints:
        return np.asarray(self.bytes_after - self.bytes_before)


class Growth:
    """The holder tree of a whole series.

    The nodes of the last snapshot come first, in its shape. Those that are gone by then follow.
    """

    def __init__(self, history: History, tree: HolderTree, gpu_limit_bytes: float | None = None) -> None:
        self.tree, self.snapshot, self.heaps = tree, tree.snapshot, history.heaps
        self.gpu_limit_bytes = gpu_limit_bytes  # which only a timeline has
        self._history = history
        self.trends = SnapshotTrends([heap.about for heap in self.heaps])
        paths, last = history.paths, history.summaries[-1]
        generalized = history.generalized_labels()
        hashes = history.forest().path_hashes(path_steps(paths.parents, paths.kinds, generalized))
        numbers, firsts = factorize(np.concatenate([hashes[last.path_of], hashes]))
        present, self._node_of_path = np.split(numbers, [len(last.path_of)])
        path = np.concatenate([last.path_of, np.arange(len(hashes))])[firsts]
        parents = [np.append(present, NONE)[last.parents], np.append(self._node_of_path, NONE)[paths.parents]]

        self.nodes = Forest(np.concatenate(parents)[firsts])
        is_renumbered = (present != np.arange(len(present))).any()
        self.node_of = present[tree.node_of] if is_renumbered else tree.node_of  # for each object of the last snapshot
        self.kinds = np.concatenate([tree.node_kinds, paths.kinds])[firsts]
        self.first_seen = paths.first_seen[path]
        self.labels, self.types, self.sites = list(history.labels), list(history.types), list(history.sites)
        is_renamed = generalized[last.path_of] != paths.labels[last.path_of]
        self.node_labels = np.concatenate(
            [np.where(is_renamed, generalized[last.path_of], last.node_labels), generalized]
        )[firsts]
        self._first_path, self.node_types = path, paths.types[path]
        self.changed, self.counts, self.bytes = self._series_by_node()
        self.noise_by_rule: dict[Rule, Ints] = {}

    def set_aside(self, nodes: Ints, rule: Rule) -> None:
        """Treat these nodes as noise from now on, like a profiler's own objects."""
        if len(nodes):
            self.noise_by_rule[rule] = np.unique(nodes[self.kinds[nodes] != Root.PROFILER])
            self.kinds[nodes] = Root.PROFILER

    def _series_by_node(self) -> tuple[Ints, Ints, Ints]:
        """Return the nodes that ever changed, and their counts and bytes with a column for each snapshot."""
        changes = self._history.changes
        changed = np.unique(self._node_of_path[np.concatenate([change.paths for change in changes[1:]])])
        counts, sizes = np.zeros((2, len(changed), len(changes)), np.int64)
        for column, change in enumerate(changes):
            nodes = self._node_of_path[change.paths]
            counts[:, column] = sum_by(nodes, change.counts, len(self.nodes))[changed]
            sizes[:, column] = sum_by(nodes, change.bytes, len(self.nodes))[changed]
        return changed, counts.cumsum(axis=1), sizes.cumsum(axis=1)

    @cached_property
    def row_of(self) -> Ints:
        """Each node's row in `counts` and `bytes`, or NONE if it never changed."""
        rows = np.full(len(self.nodes), NONE, np.int32)
        rows[self.changed] = np.arange(len(self.changed))
        return rows

    @cached_property
    def is_item(self) -> Mask:
        """For each node, whether its objects are the entries of a container."""
        return np.asarray((np.array([label.flags for label in self.labels]) & int(Ref.ITEM) != 0)[self.node_labels])

    def types_with(self, trait: Trait) -> Mask:
        return np.asarray(np.array([info.traits for info in self.types], np.int64) & int(trait) != 0)

    def gains_each_interval(self, ending: str) -> bool:
        """Whether the types whose names end so have gained at least an object for each interval."""
        is_wanted = np.array([info.name.endswith(ending) for info in self.types], np.bool_)
        gain = self.by_type.count_delta[is_wanted[self.by_type.keys]].sum()
        return bool(is_wanted.any() and gain >= len(self.heaps) - 1)

    def series(self, table: Ints, nodes: Ints) -> Ints:
        """Return the sum over `nodes` of `counts` or of `bytes`, with a value for each snapshot."""
        rows = self.row_of[nodes]
        return np.asarray(table[rows[rows != NONE]].sum(axis=0))

    @property
    def is_one_process(self) -> bool:
        return len({heap.about.process for heap in self.heaps}) == 1

    @property
    def is_one_state(self) -> bool:
        """Whether one file was compared with itself, or has a history with only one comparable point."""
        is_history = self.snapshot.about.is_exact and len(self.heaps) > 2
        return len({heap.about.source for heap in self.heaps}) == 1 and not len(self.changed) and not is_history

    @property
    def elapsed_s(self) -> float | None:
        first, last = self.heaps[0].about.taken_at, self.heaps[-1].about.taken_at
        return last - first if first is not None and last is not None and self.is_one_process else None

    @property
    def interval_s(self) -> float | None:
        """The mean time between two snapshots."""
        return self.elapsed_s / (len(self.heaps) - 1) if self.elapsed_s and self.elapsed_s > 0 else None

    @cached_property
    def modules(self) -> Ints:
        """The nodes that are imported modules."""
        is_root = (self.nodes.parents == NONE) & (self.kinds <= Root.LIBRARY)
        return np.flatnonzero(is_root & self.types_with(Trait.IMPORTED)[self.node_types])

    @cached_property
    def is_newly_imported(self) -> Mask:
        """For each node, whether it came with a module that was imported in the last two intervals.

        After an earlier import, the rule itself sees a step. What a new module has gained since its import is left out.
        """
        nodes, last = self.nodes, len(self.heaps) - 1
        module_of = nodes.nearest(self.modules[self.first_seen[self.modules] >= max(1, last - 1)])
        is_new = module_of != NONE
        if not is_new.any():
            return np.asarray(is_new)
        counts = np.bincount(self.node_of, minlength=len(nodes))
        # Without stacks, nothing shows when the entries of the user's own containers came.
        is_later = self.is_item & (self.kinds == Root.USER)
        if (by_program := self.snapshot.made_outside_imports) is not None:
            has_no_sample = self.snapshot.about.is_sampled & ~mask_of(self.sampled_sites.nodes, len(nodes))
            is_later = np.where(has_no_sample, is_later, 2 * sum_by(self.node_of, by_program, len(nodes)) > counts)
        has_grown = sum_by(self.changed, self.bytes[:, -1] > self.bytes[:, -2], len(nodes)) > 0
        is_later = np.where(self.first_seen[module_of] == last, is_later, has_grown)
        return np.asarray(is_new & ~is_later)

    @cached_property
    def by_type(self) -> BeforeAfter:
        return self._before_after(self._history.summaries[0].by_type, self._history.summaries[-1].by_type)

    @cached_property
    def gains_engine_data(self) -> Mask:
        """For each node, whether most of its gain is an engine's own working memory."""
        groups = self.by_type
        signs = np.where(self.types_with(Trait.ENGINE)[groups.keys], 1, -1)
        return sum_by(groups.nodes, signs * groups.bytes_delta.clip(0), len(self.nodes)) > 0

    def names_that_grow(self, nodes: Ints, among: Ints) -> list[str]:
        """Return the object names, out of `among`, that these nodes gained, the fastest growing first."""
        change = self._before_after(self._history.summaries[0].by_name, self._history.summaries[-1].by_name)
        names = [self.snapshot.names[name] for name in among]
        inside = change.where(np.isin(change.nodes, nodes))
        totals = inside.totals_by(inside.keys)
        gains = dict(zip(totals.keys.tolist(), totals.count_delta.tolist(), strict=True))
        ranked = sorted(
            (-gains.get(key, 0), name) for key, name in zip(self._history.names.number(names), names, strict=False)
        )
        # One that has gained next to nothing may only have come from another path.
        return [name for loss, name in ranked if loss < min(_MINOR_SHARE * ranked[0][0], 0)]

    @cached_property
    def has_sampled_sites(self) -> bool:
        last = self.heaps[-1].about
        has_whole_trace = self._history.summaries[-1].by_site is not None and not last.has_partial_stacks
        return last.is_sampled or (not has_whole_trace and any(heap.about.is_window for heap in self.heaps))

    @cached_property
    def by_site(self) -> BeforeAfter | None:
        """The totals by node and site. From samples, each node's exact totals are shared out among its sites."""
        if self.has_sampled_sites:
            return self._apportioned(self.sampled_sites.where(self.sampled_sites.bytes_delta > 0))
        return None if self._history.summaries[-1].by_site is None else self._change_by_site()

    @cached_property
    def sampled_sites(self) -> BeforeAfter:
        """The totals by site that the samples stand for, or in files with tracing windows, all that those saw."""
        if self.heaps[-1].about.is_sampled:
            return self._change_by_site()
        return self._before_after(NO_TOTALS, self._history.windows_by_site)

    def _change_by_site(self) -> BeforeAfter:
        before, after = self._history.summaries[0].by_site, self._history.summaries[-1].by_site
        # Starting the trace anew erases all stacks, and then everything that has one is new.
        is_new_trace = self.is_one_process and self.heaps[0].about.tracing_since != self.heaps[-1].about.tracing_since
        change = self._before_after(NO_TOTALS if before is None or is_new_trace else before, after or NO_TOTALS)
        return change.where(change.keys != NONE)

    def _apportioned(self, seen: BeforeAfter) -> BeforeAfter:
        """Share each growing node's totals among the sites that gained there, or else at its nearest holder."""
        seen = seen.where(np.argsort(seen.nodes, kind="stable"))
        grown = self.by_type.totals_by(self.by_type.nodes)
        lenders = self.nodes.nearest(seen.nodes)[grown.nodes]
        is_wanted = (lenders != NONE) & (grown.bytes_delta > 0)
        grown, lenders = grown.where(is_wanted), lenders[is_wanted]
        rows, places = spans(starts_of(np.bincount(seen.nodes, minlength=len(self.nodes))), lenders)
        weights = seen.bytes_delta[rows].astype(np.float64)
        shares = weights / np.bincount(places, weights, len(lenders))[places]
        totals = (np.rint(column[places] * shares).astype(np.int64) for column in grown[2:])
        return BeforeAfter(grown.nodes[places], seen.keys[rows], *totals)

    @cached_property
    def earlier_members(self) -> Members:
        """A sample of the objects in the snapshot before the last."""
        members = self._history.summaries[-2].members
        return members._replace(nodes=self._node_of_path[members.nodes])

    @cached_property
    def births(self) -> Births | None:
        """The births of the last snapshot's objects, if those of all the snapshots are of one unbroken record."""
        is_one_record = len({(heap.about.process, heap.about.tracing_since) for heap in self.heaps}) == 1
        return self.snapshot.births if is_one_record and all(heap.latest_birth for heap in self.heaps) else None

    @cached_property
    def look_alikes(self) -> Ints:
        """For each of `earlier_members`, the object of its type that now has its id, or NONE."""
        members = self.earlier_members
        now = positions_in(self.snapshot.ids, members.ids)
        is_same = (now != NONE) & (self.type_numbers[self.snapshot.type_of[now]] == members.types)
        return np.where(is_same & (self.snapshot.used_sizes(now) >= members.sizes), now, NONE)

    @cached_property
    def matches(self) -> Ints:
        """The same, without those whose births show them to be new. Only a sampled object is known to be the same."""
        now = self.look_alikes
        return now if self.births is None else np.where(self.births[now] == self.earlier_members.births, now, NONE)

    @cached_property
    def has_survivors(self) -> Mask:
        """For each node, whether a few of its entries stay while the others come and go.

        Their total varies by more than those add, so it takes a long run to show them. Their ages show them at once:
        some are left from each interval, and hardly any that has outlived a whole interval goes afterwards.
        """
        members, count = self.earlier_members, len(self.nodes)
        if self.births is None or len(self.heaps) < 4:
            return np.zeros(count, np.bool_)
        first, third_last = self.heaps[0].latest_birth, self.heaps[-3].latest_birth
        has_stayed, is_young = self.matches != NONE, members.births > third_last
        is_old = (members.births > 0) & ~is_young
        # An entry's parts add to its samples.
        young_kept, old_kept, old_gone = (
            self.nodes.subtree_totals(np.bincount(members.nodes[chosen], minlength=count))
            for chosen in (has_stayed & is_young, has_stayed & is_old & (members.births > first), ~has_stayed & is_old)
        )
        is_entry = members.types == self.node_types[members.nodes]  # and no buffer of one, whose id may not last
        come_and_go = np.bincount(members.nodes[is_entry & ~has_stayed], minlength=count) >= FEWEST_SAMPLES
        kept_per_interval = (young_kept + old_kept) / (len(self.heaps) - 2)
        some_stay = (young_kept > 0) & (old_kept >= FEWEST_SAMPLES) & (old_gone <= _RARELY * kept_per_interval)
        return np.asarray(come_and_go & some_stay & self.is_item & (self.row_of != NONE))

    @cached_property
    def is_swelling(self) -> Mask:
        """For each node, whether most of its objects have stayed through the last interval and got larger."""
        members, now, starts = self.earlier_members, self.matches, self.snapshot.ref_starts
        is_larger = (self.snapshot.used_sizes(now) > members.sizes) | (starts[now + 1] - starts[now] > members.degrees)
        seen = np.bincount(members.nodes, minlength=len(self.nodes))
        grown = np.bincount(members.nodes[is_larger & (now != NONE)], minlength=len(self.nodes))
        return np.asarray((grown > 1) & (grown >= _MOST * seen))

    def least_limits(self, container: int) -> list[int]:
        """Return the least limit at this container's path, from each snapshot that has one."""
        return self._history.least_limits[int(self._history.summaries[-1].path_of[self.tree.node_of[container]])]

    @cached_property
    def is_fixed_list(self) -> Mask:
        """For each node, whether it has lists whose number and lengths never changed."""
        is_list = np.array([info.name == "list" for info in self.types], np.bool_)
        return np.asarray(is_list[self.node_types] & (self.row_of == NONE))

    @cached_property
    def is_entry_of_bounded(self) -> Mask:
        """For each node, whether its objects are held by containers that have a capacity or a fixed length."""
        containers = self.node_of[self.snapshot.notes.get(Note.CAPACITY, NO_NOTES).objects]
        return np.asarray(
            np.append(mask_of(containers, len(self.nodes)) | self.is_fixed_list, False)[self.nodes.parents]
        )

    @cached_property
    def bounded_items(self) -> Ints:
        """The references from containers that have a capacity in the last snapshot, sorted by target."""
        return self._by_target(
            spans(self.snapshot.ref_starts, self.snapshot.notes.get(Note.CAPACITY, NO_NOTES).objects)[0]
        )

    @cached_property
    def kept_bytes(self) -> Ints:
        """For each object of the last snapshot, its bytes and those of all that it claimed."""
        return self.tree.objects.subtree_totals(self.snapshot.sizes)

    @cached_property
    def is_held_by_garbage(self) -> Mask:
        """For each object of the last snapshot, whether an object that waits for the collector refers to it."""
        refs, _ = spans(self.snapshot.ref_starts, np.flatnonzero(self.tree.kind_of == Root.GARBAGE))
        return mask_of(self.snapshot.ref_targets[refs], len(self.snapshot))

    @cached_property
    def is_untrimmed(self) -> Mask:
        """For each object of the last snapshot, whether it is a container that no limit on another one covers.

        A dict or a set beside a bounded container is most often its index, unless the code shows that it is not.
        """
        snapshot = self.snapshot
        is_list = np.array([info.name == "list" for info in snapshot.types], np.bool_)[snapshot.type_of]
        return np.asarray(is_list | mask_of(snapshot.notes.get(Note.IS_NEVER_TRIMMED, NO_NOTES).objects, len(snapshot)))

    @cached_property
    def is_also_in_untrimmed(self) -> Mask:
        """For each object of the last snapshot, whether such a container that changed holds it besides its holder."""
        snapshot = self.snapshot
        lists = np.flatnonzero(self.is_untrimmed & (self.row_of[self.node_of] != NONE))
        refs, places = spans(snapshot.ref_starts, lists)
        targets = snapshot.ref_targets[refs]
        return mask_of(targets[self.tree.objects.parents[targets] != lists[places]], len(snapshot))

    @cached_property
    def weak_items(self) -> Ints:
        """The references from weak tables to their entries in the last snapshot, sorted by target."""
        flags = self.snapshot.label_flags
        is_weak_item = (flags & Ref.ITEM != 0) & (flags & (Ref.WEAK | Ref.LAST_RESORT) != 0)
        return self._by_target(positions_with(self.snapshot.ref_labels, is_weak_item))

    @cached_property
    def library_globals(self) -> Ints:
        """The references that are variables of a library's module or class in the last snapshot, sorted by target."""
        tree = self.tree
        is_scope = (tree.kind_of == Root.LIBRARY) & (tree.objects.parents[tree.host] == NONE)
        refs, _ = spans(self.snapshot.ref_starts, np.flatnonzero(is_scope))
        return self._by_target(
            refs[np.isin(self.snapshot.label_flags[self.snapshot.ref_labels[refs]], (Ref.PLAIN, Ref.KEY))]
        )

    def _by_target(self, refs: Ints) -> Ints:
        return np.asarray(refs[np.argsort(self.snapshot.ref_targets[refs], kind="stable")])

    @cached_property
    def type_numbers(self) -> Ints:
        """The series' number for each type of the last snapshot."""
        return self._history.types.number(self.snapshot.types)

    def _before_after(self, before: GroupTotals, after: GroupTotals) -> BeforeAfter:
        nodes = self._node_of_path[np.concatenate([before.nodes, after.nodes])]
        keys = np.concatenate([before.keys, after.keys])
        groups, firsts = factorize(pair(nodes, keys))
        earlier, later = np.split(groups, [len(before.nodes)])
        totals = ((earlier, before.counts), (later, after.counts), (earlier, before.bytes), (later, after.bytes))
        return BeforeAfter(nodes[firsts], keys[firsts], *(sum_by(*total, len(firsts)) for total in totals))

    def path(self, node: int) -> HolderPath:
        return node_path(self.nodes, self.node_labels, self.labels, node)

    def first_path(self, node: int) -> HolderPath:
        """Return the path by which the series first reached this node. It differs if a shorter one has appeared."""
        history = self._history
        return node_path(history.forest(), history.paths.labels, self.labels, int(self._first_path[node]))
