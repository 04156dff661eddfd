"""Answers the questions that recognisers ask about one leak."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.detect.bounds import declared_bound, unbounded_lists
from snapdiff.analysis.detect.leaks import Leak, part_holder
from snapdiff.analysis.explain.duplicates import identical_buffers, identical_objects
from snapdiff.graph.hashing import factorize
from snapdiff.model.arrays import NONE, Ints, commonest, sum_by
from snapdiff.model.paths import HolderPath, StepKind, path_of, steps_of
from snapdiff.model.units import short_name
from snapdiff.storage.schema import Note, Origin, Ref, Root, Trait, TypeInfo

_TELLING_SHARE = 0.2
_LONGEST_WAY = 100
_NAMED_STEPS = (StepKind.ATTRIBUTE, StepKind.CLOSURE, StepKind.INTERNAL)
_SCOPES = ("function", "Function", "system / Context", "Object", "type", "types.SimpleNamespace")


class Growing(NamedTuple):
    """A type that grows in a leak."""

    info: TypeInfo
    objects: Ints
    count_delta: int
    bytes_delta: int
    share: float  # of the leak's growth, that these objects are or hold

    @property
    def name(self) -> str:
        return short_name(self.info.name)

    def is_a(self, *names: str) -> bool:
        return not {self.info.name, *self.info.bases}.isdisjoint(names)


class Evidence:
    """The facts about one leak. Each is computed when it is first asked for."""

    def __init__(self, leak: Leak) -> None:
        self.leak, self.snapshot, self.tree = leak, leak.growth.snapshot, leak.growth.tree
        self.grows_in_size = leak.main.grows_in_size
        self.root_kind = Root(leak.main.kind)

    @cached_property
    def holder(self) -> HolderPath:
        """The path to the container that grows."""
        lists = unbounded_lists(self.leak.main) if declared_bound(self.leak.main) else []
        return lists[0].path(self.tree) if lists else part_holder(self.leak, 0)

    @cached_property
    def is_held_elsewhere(self) -> bool:
        """Whether the container that the holder tree found is bounded, and another one is the leak."""
        return self.holder != part_holder(self.leak, 0)

    @property
    def bound(self) -> tuple[int, int] | None:
        return None if self.is_held_elsewhere else declared_bound(self.leak.main)

    @cached_property
    def holder_name(self) -> str:
        """The last name in the path that the user's own code has, rather than a field inside a library."""
        tree, snapshot = self.tree, self.snapshot
        if self.root_kind in (Root.USER, Root.STACK) and not self.is_held_elsewhere:
            way = tree.objects.lineage(self.leak.main.example)[-_LONGEST_WAY:]
            for holder, held in reversed(list(pairwise(way))):
                owner, label = tree.host[holder], tree.labels[tree.claimed_as[held]]
                info = snapshot.types[snapshot.type_of[owner]]
                is_users = info.origin == Origin.USER or tree.objects.parents[owner] == NONE or info.name in _SCOPES
                is_named = any(step.kind in _NAMED_STEPS for step in steps_of(label)[:1])
                if is_users and is_named and not label.flags & (Ref.HIDDEN | Ref.ITEM):
                    return path_of([label]).last_name
        return self.holder.last_name

    @cached_property
    def _container_types(self) -> list[TypeInfo]:
        """The type of what holds the entries, and that of the object which it is a part of."""
        main, snapshot = self.leak.main, self.snapshot
        if not len(main.containers) or not main.entry_flags & Ref.ITEM or self.is_held_elsewhere:
            return []
        return [
            snapshot.types[commonest(snapshot.type_of[objects])]
            for objects in (main.containers, self.tree.host[main.containers])
        ]

    @property
    def container_name(self) -> str | None:
        return short_name(self._container_types[0].name) if self._container_types else None

    def container_is_a(self, *names: str) -> bool:
        return any(not {info.name, *info.bases}.isdisjoint(names) for info in self._container_types)

    @cached_property
    def types(self) -> list[Growing]:
        """The types that grow in the leak, holders before what they hold."""
        snapshot, growth, objects = self.snapshot, self.leak.growth, self.leak.objects
        totals = self.leak.by_type.totals_by(self.leak.by_type.keys)
        rows = np.column_stack([totals.keys, totals.count_delta, totals.bytes_delta]).tolist()
        deltas = {key: (count_delta, bytes_delta) for key, count_delta, bytes_delta in rows}
        numbers, firsts = factorize(snapshot.type_of[objects])
        kept = sum_by(numbers, growth.kept_bytes[objects], len(firsts))
        all_bytes = max(int(snapshot.sizes[objects].sum()), 1)
        by_type = np.split(objects[np.argsort(numbers, kind="stable")], np.cumsum(np.bincount(numbers))[:-1])
        found = []
        for members, kept_bytes in zip(by_type, kept, strict=True):
            local = snapshot.type_of[members[0]]
            count_delta, bytes_delta = deltas[int(growth.type_numbers[local])]
            count_after = len(members) if snapshot.counts is None else max(int(snapshot.counts[members].sum()), 1)
            if count_delta > 0 or (self.grows_in_size and bytes_delta > 0):
                new_share = 1 if self.grows_in_size else min(1, 2 * count_delta / count_after * self._count_ratio)
                found.append(
                    Growing(
                        snapshot.types[local],
                        members,
                        count_delta,
                        bytes_delta,
                        min(1, kept_bytes / all_bytes) * new_share,
                    )
                )
        example = self.leak.main.entries[:1]
        return found or [Growing(snapshot.types[snapshot.type_of[example[0]]], example, 0, 0, 1)]

    @cached_property
    def _count_ratio(self) -> float:
        groups = self.leak.by_type
        return float(groups.count_after.sum() / max(groups.count_delta.sum(), 1))

    @cached_property
    def lead(self) -> Growing:
        """The topmost type that the user would recognise, among those that account for the memory."""
        telling = [
            found for found in self.types if found.share >= _TELLING_SHARE and not found.info.traits & Trait.PLUMBING
        ]
        telling.sort(key=lambda found: found.info.origin != Origin.USER and found.name.startswith("_"))
        if self.root_kind == Root.GARBAGE:  # a cycle has no top
            telling += [found for found in self.types if found.info.origin == Origin.USER]
            telling.sort(key=lambda found: found.info.origin)
        # A backing store counts for its owner, and does not stand for it.
        owners = [
            found for found in self.types if self.tree.is_step(found.objects[-1:])[0] and found.share >= _TELLING_SHARE
        ]
        return telling[0] if telling else max(owners or self.types, key=lambda found: found.bytes_delta)

    @cached_property
    def entry_type(self) -> Growing:
        """The type of the objects that the container holds directly."""
        info = self.snapshot.types[commonest(self.snapshot.type_of[self.leak.main.entries])]
        return next((found for found in self.types if found.info == info), self.lead)

    def find(self, *names: str) -> Growing | None:
        """Return the topmost growing type with one of these names, if it grows about as fast as the entries."""
        series = self.leak.main.top_series
        least = 0 if self.grows_in_size else min((series[-1] - series[0]) / 4, self.lead.count_delta / 4)
        return next((found for found in self.types if found.is_a(*names) and found.count_delta >= least), None)

    def names_of(self, objects: Ints) -> list[str]:
        """Return up to three names of these objects, the fastest growing first."""
        names = self.snapshot.noted(Note.NAME, objects)
        nodes = np.unique(self.leak.growth.node_of[objects])
        return self.leak.growth.names_that_grow(nodes, np.unique(names[names != NONE]))[:3]

    @cached_property
    def identical_share(self) -> float | None:
        return None if self.grows_in_size else identical_objects(self.snapshot, self.lead.objects, self.leak.objects)

    @cached_property
    def identical_buffer_share(self) -> float | None:
        return identical_buffers(self.snapshot, self.leak.objects)
