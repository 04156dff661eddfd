"""Groups growing nodes under the topmost one that accounts for them, so that one leak gives one suspect."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from snapdiff.analysis.series.growth import FEWEST_SAMPLES, BeforeAfter, Growth
from snapdiff.analysis.series.summary import holder_ids
from snapdiff.analysis.series.working_set import LineMemory, is_uneven
from snapdiff.analysis.trend.snapshots import Thresholds
from snapdiff.graph.hashing import factorize, pair
from snapdiff.model.arrays import NONE, Ints, Mask, commonest, mask_of, starts_of, sum_by
from snapdiff.storage.schema import Note, Ref, Root, Trait

# A parent accounts for a child that grows at most this many times faster than its new objects would make it.
_ACCOUNTED = 5
_MOST_ROUNDS = 8
_FAIR_PART = 0.1
MOST_PARTS = 8  # of one entry
SHORTEST_CHAIN = 5


@dataclass(frozen=True, eq=False)
class Suspect:
    """Nodes that grow together, and their objects in the last snapshot."""

    growth: Growth
    tops: Ints  # the entries of the growing container; or the one node whose objects get larger
    nodes: Ints
    objects: Ints  # holders before what they hold
    grows_in_size: bool  # the objects get larger, and not more
    is_sure: bool  # it surely keeps growing, and is not undecided

    @cached_property
    def entries(self) -> Ints:
        """The objects at the top: the entries of the growing container, or the objects that get larger."""
        at_top = self.objects[np.isin(self.growth.node_of[self.objects], self.tops)]
        if not len(steps := at_top[self.growth.tree.is_step(at_top)]):
            return at_top
        return steps if self.grows_in_size else self._under_heaviest_key(self._in_one_container(steps))

    def _in_one_container(self, at_top: Ints) -> Ints:
        """Return the entries of the container that most of these objects are beneath, if they only seem to be above it.

        An object shares the node of a near holder of its type, as the parts of a scene's nodes share the scene's.
        """
        tree, objects = self.growth.tree, self.objects
        parents = tree.objects.parents[at_top]
        if (self.growth.node_of[parents[parents != NONE]] >= self.tops.min()).sum() <= len(at_top) / 2:
            return at_top
        steps = objects[tree.is_step(objects) & (tree.objects.parents[objects] != NONE)]
        fullest = commonest(tree.objects.parents[steps])
        held = steps[tree.objects.parents[steps] == fullest]
        if len(held) <= max(len(at_top) / MOST_PARTS, MOST_PARTS):
            return at_top
        beneath = at_top[tree.objects.nearest(held)[at_top] != NONE]
        is_limited = self.growth.is_fixed_list[self.growth.node_of[fullest]] or (
            tree.snapshot.noted(Note.CAPACITY, tree.host[[fullest]])[0] != NONE
        )
        # A limit would excuse the others too, so there must be no more of them than the holders on the way.
        if len(at_top) - len(beneath) > (MOST_PARTS if is_limited else len(beneath)):
            return at_top
        is_tree = tree.objects.line_totals(mask_of(beneath, len(tree.snapshot))).max() >= SHORTEST_CHAIN
        return at_top if is_tree else held

    @cached_property
    def containers(self) -> Ints:
        """The holder of each entry that is held from outside the suspect, or else the one that holds most of them."""
        if self.grows_in_size:
            return self.entries
        parents = self.growth.tree.objects.parents[self.entries]
        parents = parents[parents != NONE]
        outside = parents[self.growth.node_of[parents] < self.tops.min()]
        # Objects of one type share a node if one is near another, as a logger is to all those in its manager's table.
        fullest = parents[parents == commonest(parents)] if len(parents) else parents
        return np.asarray(fullest if len(fullest) > max(len(outside), len(parents) / 2, 1) else outside)

    def _under_heaviest_key(self, entries: Ints) -> Ints:
        """Where containers under different keys share a node, return the entries of one that keeps nearly all."""
        tree = self.growth.tree
        parents = tree.objects.parents[entries]
        if (parents == NONE).any() or not (tree.snapshot.label_flags[tree.claimed_as[parents]] & Ref.KEY).all():
            return entries
        groups, _ = factorize(tree.claimed_as[parents])
        kept = np.bincount(groups, self.growth.kept_bytes[entries]) if groups.any() else np.zeros(1)
        return entries[groups == kept.argmax()] if kept.max() > (1 - _FAIR_PART) * kept.sum() else entries

    @cached_property
    def example(self) -> int:
        """One entry whose path stands for all: the largest that grows, or the first in the fullest container."""
        tree, entries = self.growth.tree, self.entries
        if self.grows_in_size:
            return int(entries[tree.snapshot.used_sizes(entries).argmax()])
        if len(self.containers):
            entries = entries[tree.objects.parents[entries] == commonest(self.containers)]
        labels = tree.claimed_as[entries]
        return int(entries[labels == min(np.unique(labels), key=lambda label: len(tree.labels[label].text))][0])

    @property
    def gains_only_parts(self) -> bool:
        """Whether the new objects are hidden parts of one entry, such as the names of its attributes."""
        is_graph = self.growth.snapshot.about.has_graph
        return (
            is_graph
            and not self.grows_in_size
            and bool(self.top_series[-1] - self.top_series[0] > len(self.entries) == 1)
        )

    @property
    def entry_flags(self) -> Ref:
        tree = self.growth.tree
        return Ref(tree.labels[tree.claimed_as[self.example]].flags & 0x3F)

    @cached_property
    def bytes(self) -> Ints:
        return self.growth.series(self.growth.bytes, self.nodes)

    @property
    def gained_bytes(self) -> int:
        return int(self.bytes[-1] - self.bytes[0])

    @cached_property
    def top_series(self) -> Ints:
        """The series that defines the growth: the count of the entries, or the bytes of those that get larger."""
        growth = self.growth
        if self.grows_in_size:
            return growth.series(growth.bytes, self.tops)
        series_table = growth.counts[growth.row_of[self.tops]]
        return np.asarray(series_table[(series_table[:, -1] - series_table[:, 0]).argmax()])

    @cached_property
    def stayed(self) -> Mask:
        """Which of the sampled entries of the snapshot before the last are still in their place."""
        growth, members = self.growth, self.growth.earlier_members
        earlier = np.flatnonzero(np.isin(members.nodes, self.tops))
        now = growth.matches[earlier]
        if len(np.unique(self.containers)) <= 1 and not self.grows_in_size:  # a chain, or a list that is rebuilt
            return np.asarray((now != NONE) & np.isin(growth.node_of[now], self.tops))
        return np.asarray((now != NONE) & (holder_ids(growth.tree, now) == members.holder_ids[earlier]))

    @cached_property
    def loses_entries(self) -> bool | None:
        """Whether a fair part of the entries in the snapshot before the last has gone, or None if that is not known."""
        growth, members = self.growth, self.growth.earlier_members
        earlier = np.isin(members.nodes, self.tops)
        # Without its birth, an entry cannot be told from a new one at its address.
        certain = earlier & (members.births > 0)
        now = growth.matches[certain if growth.births is not None and certain.sum() >= 1 / _FAIR_PART else earlier]
        is_known = len(now) and growth.is_one_process and not self.grows_in_size
        return bool((now == NONE).mean() > _FAIR_PART) if is_known else None

    @cached_property
    def has_new_container(self) -> bool:
        """Whether the snapshot before the last had such entries, but in other containers than those of today."""
        members = self.growth.earlier_members
        earlier = members.holder_ids[np.isin(members.nodes, self.tops)]
        is_known = len(earlier) and not self.grows_in_size
        return bool(is_known and not np.isin(earlier, holder_ids(self.growth.tree, self.entries)).any())

    @cached_property
    def is_rebuilt(self) -> bool:
        """Whether a timer may only have caught larger batches by chance, since none of the earlier entries is left.

        A backlog loses its entries too, but it stays in one container and does not drain.
        """
        growth, members, series = self.growth, self.growth.earlier_members, self.top_series
        if growth.births is None or not growth.trends.is_by_timer or self.grows_in_size:
            return False
        known = np.isin(members.nodes, self.nodes) & (members.births > 0)
        if known.sum() < FEWEST_SAMPLES or (growth.matches[known] != NONE).any():
            return False
        has_drained = (2 * series < np.maximum.accumulate(series)).any()
        is_chance = is_uneven(growth, series) or self.line_memory.allows_chance(self.bytes)
        return bool(has_drained or (self.has_new_container and is_chance))

    @cached_property
    def line_memory(self) -> LineMemory:
        return LineMemory(self.growth, {self.growth.sites[site] for site in self.sites}, self.nodes)

    @property
    def has_survivors(self) -> bool:
        return not self.grows_in_size and bool(self.growth.has_survivors[self.tops].any())

    @cached_property
    def by_type(self) -> BeforeAfter:
        return self.growth.by_type.where(np.isin(self.growth.by_type.nodes, self.nodes))

    @cached_property
    def new_threads(self) -> int:
        groups, types = self.by_type, self.growth.types
        is_thread = np.array([types[key].is_a("threading.Thread") for key in groups.keys], np.bool_)
        return int(groups.count_delta[is_thread].sum())

    @cached_property
    def sites(self) -> list[int]:
        """The allocation sites whose bytes in this suspect grew, the largest gain first."""
        change = self.growth.by_site
        if change is None:
            return []
        inside = change.where(np.isin(change.nodes, self.nodes))
        totals = inside.totals_by(inside.keys)
        totals = totals.where(totals.bytes_delta > 0)
        return list(totals.keys[np.argsort(-totals.bytes_delta, kind="stable")].tolist())

    @cached_property
    def lost_counts(self) -> Ints:
        """How many lost objects each of its samples stands for."""
        counts = self.growth.snapshot.noted(Note.COUNT, self.objects if self.kind == Root.NATIVE else self.tops[:0])
        return np.asarray(counts[counts != NONE])

    def share_with(self, trait: Trait) -> float:
        """Return the share of the gained bytes that is in types with this trait."""
        return self._share_of(self.growth.types_with(trait))

    @cached_property
    def share_on_gpu(self) -> float:
        return self._share_of(np.array([info.space == "gpu" for info in self.growth.types], np.bool_))

    def _share_of(self, types: Mask) -> float:
        gains = np.maximum(self.by_type.bytes_delta, 0)
        return float(gains[types[self.by_type.keys]].sum() / max(gains.sum(), 1))

    @property
    def kind(self) -> int:
        return int(self.growth.kinds[self.tops[0]])


def _gains_without_leap(table: Ints) -> Ints:
    """Return each row's gain, with its largest step cut to the next largest, unless it is the last and so may go on.

    One large entry among small ones comes in one step. A container that keeps filling takes several.
    """
    steps = np.diff(table)
    if steps.shape[1] < 3:
        return np.asarray(steps.sum(axis=1))
    second, largest = np.sort(steps)[:, -2:].T
    return np.asarray(steps.sum(axis=1) - (largest - second) * (steps[:, -1] < largest))


class Blame:
    """Forms suspects from the nodes that rise.

    `count_rises` and `byte_rises` have a value for each changed node: its rise, or 0 to leave it alone.
    """

    def __init__(
        self, growth: Growth, count_rises: Ints, byte_rises: Ints, thresholds: Thresholds, is_sure: bool = False
    ) -> None:
        self._growth, self._is_sure = growth, is_sure
        self._count_rises, self._byte_rises = (
            np.bincount(growth.changed, rises, len(growth.nodes)).round(6) for rises in (count_rises, byte_rises)
        )
        self._thresholds = thresholds
        self._is_large = (self._count_rises >= thresholds.objects) | (self._byte_rises >= thresholds.bytes)

    def suspects(self, taken: Mask, are_large: bool = True) -> Iterator[Suspect]:
        """Yield the suspects outside `taken` that reach the thresholds, or those that do not, the largest first."""
        growth, nodes = self._growth, self._growth.nodes
        multiplies, grows_in_size = (self._count_rises > 0) & ~taken, (self._byte_rises > 0) & ~taken
        if (are_limited := multiplies & grows_in_size & growth.is_entry_of_bounded).any():
            multiplies &= ~(are_limited & growth.is_swelling)  # their number has a limit, and their size has none
        tops = self._topmost(multiplies)
        heavier = np.zeros(len(nodes), np.bool_)
        for _ in range(_MOST_ROUNDS):
            more, heavier = self._unaccounted(tops, (multiplies | grows_in_size) & self._is_large)
            if not (more & multiplies).any():
                break
            tops = np.union1d(tops, self._topmost(more & multiplies))

        parts, wholes = self._parts_of_inner(tops)
        tops = np.setdiff1d(tops, parts)
        # The keys and the values of one container are one suspect, and so is the container's own storage.
        is_item = growth.is_item[tops]
        numbers, _ = factorize(np.where(is_item, pair(nodes.parents[tops], tops * 0), -1 - tops))
        suspect_of = np.full(len(nodes), NONE, np.int32)
        suspect_of[tops] = numbers
        suspect_of[parts] = suspect_of[wholes]
        suspect_of = nodes.inherit(suspect_of)
        suspect_of[taken] = NONE
        is_free = ((suspect_of == NONE) | heavier) & ~taken
        storage = is_item & ~(taken | mask_of(tops, len(nodes)))[nodes.parents[tops]]
        suspect_of[nodes.parents[tops[storage]]] = numbers[storage]
        is_free[nodes.parents[tops[storage]]] = False
        enlarged = np.flatnonzero(is_free & grows_in_size & self._is_large)
        first_enlarged = int(numbers.max(initial=NONE)) + 1
        suspect_of[enlarged] = first_enlarged + np.arange(len(enlarged))
        return self._build(suspect_of, np.concatenate([tops, enlarged]), first_enlarged, are_large)

    def _topmost(self, candidates: Mask) -> Ints:
        return self._growth.nodes.topmost(np.flatnonzero(candidates))

    def _parts_of_inner(self, tops: Ints) -> tuple[Ints, Ints]:
        """Return the tops whose new objects all belong to the entries of a top beneath them, and those inner tops.

        An object shares the node of a near holder of its type, so the parts of new entries can seem to be above them.
        """
        growth, tree = self._growth, self._growth.tree
        parents = growth.nodes.parents[tops]
        outer = np.where(parents == NONE, NONE, growth.nodes.nearest(tops)[parents])
        inner = np.setdiff1d(tops[outer != NONE], outer)
        if not len(inner):
            return inner, inner
        entry_of = tree.objects.nearest(np.flatnonzero(mask_of(inner, len(growth.nodes))[growth.node_of]))
        members = np.flatnonzero(mask_of(outer[outer != NONE], len(growth.nodes))[growth.node_of])
        held = members[entry_of[members] != NONE]
        groups, firsts = factorize(pair(growth.node_of[held], growth.node_of[entry_of[held]]))
        parts, wholes = growth.node_of[held[firsts]], growth.node_of[entry_of[held[firsts]]]
        inside = np.bincount(groups)
        outside = np.bincount(growth.node_of[members])[parts] - inside
        own, entries = (growth.counts[growth.row_of[some]] for some in (parts, wholes))
        others_gain = own[:, -1] - own[:, 0] - inside * (1 - entries[:, 0] / np.maximum(entries[:, -1], 1))
        is_all = (inside > outside) & ((outside <= MOST_PARTS) | (np.abs(others_gain) < 1))
        return parts[is_all], wholes[is_all]

    def _unaccounted(self, tops: Ints, candidates: Mask) -> tuple[Mask, Mask]:
        """Return the candidates that grow faster than new entries above them explain: in count, and in size."""
        growth, tree = self._growth, self._growth.tree
        top_of = growth.nodes.nearest(tops)
        candidates &= (top_of != NONE) & ~mask_of(tops, len(top_of))
        if not candidates.any():
            return candidates, candidates
        # One entry's canvas may reach the engine's data of all, through a table that they share.
        candidates &= growth.is_item | ~growth.gains_engine_data
        at_top = np.flatnonzero(mask_of(tops, len(top_of))[growth.node_of])
        owner_of = tree.objects.nearest(at_top)
        members = np.flatnonzero(candidates[growth.node_of])
        loads, firsts = factorize(pair(growth.node_of[members], owner_of[members]))
        nodes = np.flatnonzero(candidates)
        top_counts = growth.counts[growth.row_of[top_of[nodes]]]
        new_tops, carriers = top_counts[:, -1] - top_counts[:, 0], top_counts[:, -1]
        # Natively held objects of one type have only that in common, so the older ones say nothing of the new ones.
        is_native = (growth.kinds[top_of[nodes]] == Root.NATIVE) & (growth.nodes.parents[top_of[nodes]] == NONE)
        loaded = np.bincount(growth.node_of[members[firsts]], minlength=len(top_of))[nodes]
        carriers = np.where(is_native, np.maximum(loaded, new_tops), carriers)

        def beyond_new_tops(table: Ints, amounts: Ints, times: int = _ACCOUNTED, margin: int = 0) -> Mask:
            heaviest = np.zeros(len(top_of), np.int64)
            np.maximum.at(heaviest, growth.node_of[members[firsts]], sum_by(loads, amounts, len(firsts)))
            series_table = table[growth.row_of[nodes]]
            usual_load = (series_table[:, -1] - heaviest[nodes]) / np.maximum(carriers - 1, 1)
            accounted = times * usual_load * new_tops + margin
            return mask_of(nodes[_gains_without_leap(series_table) > accounted], len(top_of))

        more = beyond_new_tops(growth.counts, ones := np.ones(len(members)))
        larger = beyond_new_tops(growth.bytes, growth.snapshot.used_sizes(members))
        # One entry may collect large objects, and no more of them than all the new entries have small ones.
        more |= larger & beyond_new_tops(growth.counts, ones, 1, self._thresholds.objects * (len(growth.heaps) - 1))
        # A limit on the number of entries says nothing of what each of them gains afterwards.
        if len(inner := nodes[growth.is_entry_of_bounded[top_of[nodes]]]):
            is_filled = growth.is_item[inner] & growth.is_swelling[growth.nodes.parents[inner]]
            more[inner[is_filled]] = larger[inner[is_filled | growth.is_swelling[inner]]] = True
        return more & larger, larger & ~(more & (self._count_rises > 0))

    def _build(self, suspect_of: Ints, tops: Ints, first_enlarged: int, are_large: bool) -> Iterator[Suspect]:
        growth, count = self._growth, int(suspect_of.max(initial=NONE)) + 1
        members = np.flatnonzero(suspect_of != NONE)
        rises = sum_by(suspect_of[members], self._byte_rises[members], count)
        is_large = (sum_by(suspect_of[members], self._is_large[members], count) > 0) | (rises >= self._thresholds.bytes)
        if not (is_wanted := is_large == are_large).any():
            return
        objects = growth.tree.objects.order
        objects = objects[np.append(is_wanted, False)[suspect_of[growth.node_of[objects]]]]
        tops = tops[suspect_of[tops] != NONE]
        parts = [
            (rows[np.argsort(numbers, kind="stable")], starts_of(np.bincount(numbers, minlength=count)))
            for rows, numbers in (
                (tops, suspect_of[tops]),
                (members, suspect_of[members]),
                (objects, suspect_of[growth.node_of[objects]]),
            )
        ]
        for number in np.flatnonzero(is_wanted)[np.argsort(-rises[is_wanted], kind="stable")].tolist():
            own_tops, nodes, own_objects = (rows[starts[number] : starts[number + 1]] for rows, starts in parts)
            suspect = Suspect(growth, own_tops, nodes, own_objects, number >= first_enlarged, self._is_sure)
            if len(suspect.entries):
                yield suspect
