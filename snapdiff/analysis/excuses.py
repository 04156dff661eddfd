"""The reasons for which growth is not a leak. Each function returns an excuse, or None."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.blame import Suspect
from snapdiff.analysis.bounds import declared_bound, unbounded_lists
from snapdiff.analysis.growth import Growth
from snapdiff.analysis.summary import holder_ids
from snapdiff.analysis.trend import Floors, is_steady, keeps_falling, per_interval
from snapdiff.format.schema import Origin, Ref, Root, Trait
from snapdiff.graph.hashing import Index
from snapdiff.model.arrays import NONE, Ints
from snapdiff.model.units import size

_MOST = 0.8
_MOST_DESTINATIONS = 4
_ENGINE_FLOOR, _ENGINE_RATIO, _FAR_BEYOND = 128, 1.5, 10
_FOOTPRINT_OBJECT_BYTES = 150
_MOST_UNSWEPT = 2000
_LARGE_STEP_BYTES = 1 << 20


class Excuse(NamedTuple):
    kind: str
    title: str  # follows the name of the type
    advice: str
    bound_bytes: int | None = None


LEVELLED = Excuse("plateau", "stopped growing", "Nothing to fix, unless it rises again in later snapshots.")
SLOWING = Excuse("plateau", "grows ever more slowly", "Take later snapshots, to be sure that it ends.")
UNSTEADY = Excuse(
    "unsteady", "grew, but not steadily", "Take more snapshots, to tell a single step from a leak in bursts."
)


class Excuses:
    def __init__(self, growth: Growth, floors: Floors) -> None:
        self._growth, self._floors = growth, floors

    def of(self, suspect: Suspect) -> Excuse | None:
        checks = (
            *(self._unrecorded, self._footprint, self._collectable, self._bounded, self._imported, self._engine),
            *(self._one_each, self._larger_numbers, self._swept, self._recycled, self._moved, self._replaced),
        )
        return next(filter(None, (check(suspect) for check in checks)), None)

    def _unrecorded(self, suspect: Suspect) -> Excuse | None:
        """What an earlier snapshot left out only seems to be new."""
        first, snapshot = self._growth.heaps[0].about, self._growth.snapshot
        missing = set(snapshot.about.parts) - set(first.parts)
        was_left_out = not missing.isdisjoint(snapshot.types[snapshot.type_of[suspect.example]].bases)
        if first.cutoff and not suspect.top_course[0]:
            was_left_out = suspect.top_course[-1] <= 2 * first.cutoff[0] or 0 < suspect.bytes[-1] <= 2 * first.cutoff[1]
        advice = "Record every snapshot in the same way, and in full."
        return Excuse("unrecorded", "is missing from the first snapshot", advice) if was_left_out else None

    def _footprint(self, suspect: Suspect) -> Excuse | None:
        """Without references, the tool's own objects can only be told by their number."""
        snapshot = self._growth.snapshot
        objects = dict(snapshot.about.footprint).get(snapshot.types[snapshot.type_of[suspect.example]].name, 0)
        is_within = per_interval(suspect.bytes) <= _FOOTPRINT_OBJECT_BYTES * objects
        if not objects or not is_within or (not suspect.swells and per_interval(suspect.top_course) > 1.25 * objects):
            return None
        return Excuse("profiler", "grew by no more than the tool itself may leave behind", "Nothing to fix.")

    def _share_with(self, suspect: Suspect, trait: Trait) -> float:
        """Of the bytes that it gained."""
        has_trait = np.array([info.traits for info in self._growth.types]) & int(trait) != 0
        gains = np.maximum(suspect.by_type.bytes_delta, 0)
        return float(gains[has_trait[suspect.by_type.keys]].sum() / max(gains.sum(), 1))

    def _engine(self, suspect: Suspect) -> Excuse | None:
        course = suspect.bytes
        if self._share_with(suspect, Trait.ENGINE) < 0.5 or self._share_with(suspect, Trait.PLUMBING) < 0.99:
            return None
        floors = per_interval(course) / (_ENGINE_FLOOR * self._floors.bytes)
        if floors >= _FAR_BEYOND or (floors >= 1 and course[-1] >= _ENGINE_RATIO * course[0]):
            return None
        return Excuse("engine", "is the engine's own, and grew little", "Nothing to fix, unless it goes on for hours.")

    def _collectable(self, suspect: Suspect) -> Excuse | None:
        before, after = (self._growth.heaps[end].about.figures for end in (-2, -1))
        is_never_collected = after.collector_enabled == 0 and before.full_collections == after.full_collections
        if suspect.kind != Root.GARBAGE or is_never_collected:
            return None
        return Excuse(
            "garbage",
            "waits for the garbage collector",
            "A full collection frees it. If the peaks are too high, break the reference cycles or call gc.collect().",
        )

    def _bounded(self, suspect: Suspect) -> Excuse | None:
        bound, limit = declared_bound(suspect), self._growth.snapshot.about.figures.limit_bytes
        if bound is None or (limit is not None and bound[1] > limit) or unbounded_lists(suspect):
            return None
        capacity, bound_bytes = bound
        title = f"is limited to {capacity:,} entries, about {size(bound_bytes)}"
        return Excuse("declared-bound", title, "Nothing to fix, if that size suits the machine.", bound_bytes)

    def _imported(self, suspect: Suspect) -> Excuse | None:
        """An import adds to the tables of other libraries too. With a third snapshot, the trend tells."""
        growth = self._growth
        if len(growth.heaps) > 2 or suspect.kind == Root.USER or not growth.is_newly_imported.any():
            return None
        snapshot = growth.snapshot
        if snapshot.stack_of is not None:
            is_users = np.array([*(frame.origin == Origin.USER for frame in snapshot.stacks.frames), False])
            made_by_user = is_users[snapshot.stacks.sites[snapshot.stack_of[suspect.entries]]].sum()
            if made_by_user >= (suspect.top_course[-1] - suspect.top_course[0]) / 2 or (
                suspect.swells and made_by_user
            ):
                return None
        imported = growth.course(growth.bytes, np.flatnonzero(growth.is_newly_imported))
        if suspect.bytes[-1] - suspect.bytes[0] > imported[-1] - imported[0]:
            return None
        return Excuse("import", "grew along with an import", "A third snapshot would confirm that it has stopped.")

    def _one_each(self, suspect: Suspect) -> Excuse | None:
        """A field holds one object at most. Counters that outgrow the shared small integers look like this."""
        is_field = (
            not suspect.swells
            and not suspect.entry_flags & Ref.ITEM
            and len(np.unique(suspect.containers)) == len(suspect.objects)
        )
        is_field |= (
            len(self._growth.heaps) == 2 and suspect.gains_only_parts and not self._share_with(suspect, Trait.OPAQUE)
        )
        if not is_field or per_interval(suspect.bytes) >= self._floors.bytes:
            return None
        return Excuse("field", "fills one field of objects that do not multiply", "Nothing to fix.")

    def _larger_numbers(self, suspect: Suspect) -> Excuse | None:
        """Small integers are shared, so a full container seems to gain objects as its numbers pass 256."""
        growth, snapshot = self._growth, self._growth.snapshot
        if suspect.swells or len(suspect.tops) > 1 or per_interval(suspect.bytes) >= self._floors.bytes:
            return None
        if not len(suspect.containers) or growth.labels[growth.node_labels[suspect.tops[0]]].text != "[*]":
            return None
        entry, container = (
            snapshot.types[snapshot.type_of[objects[0]]] for objects in (suspect.entries, suspect.containers)
        )
        storage = growth.course(growth.bytes, growth.nodes.parents[suspect.tops])
        is_full = "dict" in (container.name, *container.bases) or (
            container.name == "list" and storage[-1] == storage[-2]
        )
        if entry.name != "int" or not is_full:  # a dict that really grows gains keys too
            return None
        return Excuse("field", "replaces shared small numbers in a container that does not grow", "Nothing to fix.")

    def _swept(self, suspect: Suspect) -> Excuse | None:
        """Libraries such as pandas and sqlite3 clear out their dead weak references only now and then."""
        snapshot = self._growth.snapshot
        are_weak = snapshot.types_with(Trait.WEAK)[snapshot.type_of[suspect.objects]].mean() >= 0.95
        if not are_weak or len(suspect.objects) > _MOST_UNSWEPT:
            return None
        advice = f"They keep nothing alive. Beyond {_MOST_UNSWEPT:,} of them, they are reported as a leak."
        return Excuse("weak-references", "waits to be swept out", advice)

    def _recycled(self, suspect: Suspect) -> Excuse | None:
        """Python keeps up to 2,000 freed tuples of each length, and tracemalloc counts them as live."""
        snapshot = self._growth.snapshot
        if not snapshot.types_with(Trait.RECYCLED)[snapshot.type_of[suspect.example]]:
            return None
        if len(suspect.objects) > _MOST_UNSWEPT or per_interval(suspect.bytes) >= self._floors.bytes:
            return None
        advice = f"Beyond {_MOST_UNSWEPT:,} blocks, they are reported as a leak."
        return Excuse("free-list", "may be freed objects that Python keeps for reuse", advice)

    @cached_property
    def _fates(self) -> Ints:
        """For each sampled object of the snapshot before, the object that it is now, or NONE."""
        growth, members = self._growth, self._growth.earlier_members
        now = Index(growth.snapshot.ids).find(members.ids)
        is_same = (now != NONE) & (growth.type_numbers[growth.snapshot.type_of[now]] == members.types)
        return np.where(is_same & (growth.snapshot.used_sizes[now] >= members.sizes), now, NONE)

    def _moved(self, suspect: Suspect) -> Excuse | None:
        """Only what another path loses in every interval counts, so a queue that feeds a log excuses nothing."""
        growth = self._growth
        if not growth.snapshot.about.has_graph:
            return None
        table = growth.bytes if suspect.swells else growth.counts
        # The other side may have begun to lose only when this one began to gain.
        begins = int(np.argmax(np.diff(suspect.top_course) != 0))
        losers = growth.changed[keeps_falling(table[:, begins:])]
        losers = losers[growth.kinds[losers] != Root.GARBAGE]
        gain = suspect.top_course[-1] - suspect.top_course[0]
        if suspect.swells:
            # A list of objects that others hold too. Its twin is a container of its type that shrinks as fast.
            cells = growth.by_type
            same_type = cells.nodes[cells.keys == growth.type_numbers[growth.snapshot.type_of[suspect.example]]]
            sources = np.intersect1d(losers, same_type)
            losses = -np.diff(table[growth.row_of[sources]][:, [begins, -1]])[:, 0]
            sources = sources[np.abs(losses - gain) <= 0.25 * gain]
        else:
            members, fates = growth.earlier_members, self._fates
            arrived = (fates != NONE) & np.isin(growth.node_of[fates], suspect.tops) & np.isin(members.nodes, losers)
            sources, arrivals = np.unique(members.nodes[arrived], return_counts=True)
            sampled = np.bincount(members.nodes, minlength=len(growth.nodes))[sources]
            moved = (arrivals / sampled * growth.counts[growth.row_of[sources], -2]).sum()
            if moved < 0.5 * (suspect.top_course[-1] - suspect.top_course[-2]):
                return None
        left = growth.course(table, sources)
        if not len(sources) or not _MOST * gain <= left[begins] - left[-1] <= _MOST_DESTINATIONS * gain:
            return None
        source = growth.path(int(sources[0]))
        return Excuse("moved", f"only moves here from {source}", "Nothing to fix: the total does not grow.")

    def _replaced(self, suspect: Suspect) -> Excuse | None:
        """Where objects come and go, their total drifts by chance: more so, the fewer containers there are."""
        growth, course = self._growth, suspect.top_course
        members = growth.earlier_members
        earlier = np.flatnonzero(np.isin(members.nodes, suspect.tops))
        if not growth.is_one_process or not len(earlier) or is_steady(course):
            return None
        if course[-1] == course[-2]:
            return None
        now = self._fates[earlier]
        stayed = (now != NONE) & (holder_ids(growth.tree, now) == members.holder_ids[earlier])
        if len(np.unique(suspect.containers)) <= 1 and not suspect.swells:
            stayed = (now != NONE) & np.isin(growth.node_of[now], suspect.tops)  # a chain, or a list that is rebuilt
        containers = max(len(np.unique(suspect.containers)), 1)
        gain = course[-1] - course[0]
        is_beyond_chance = gain >= course[0] * min(max(2 / math.sqrt(containers), 0.2), 0.6)
        if (
            stayed.mean() >= _MOST
            or is_beyond_chance
            or (suspect.swells and containers == 1 and gain >= _LARGE_STEP_BYTES)
        ):
            return None
        return Excuse(
            "churn", "is replaced, not piled up", "The total drifts by chance. More snapshots would confirm it."
        )
