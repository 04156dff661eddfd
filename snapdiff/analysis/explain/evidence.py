"""Answers the questions that recognisers ask about one leak."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.detect.bounds import declared_bound, unbounded_lists
from snapdiff.analysis.detect.leaks import Leak, part_holder, route_of
from snapdiff.analysis.detect.referrers import Referrers
from snapdiff.analysis.detect.routes import Link, Route, path_along, route_to
from snapdiff.analysis.detect.storing import making_stack, storing_stack
from snapdiff.analysis.explain.authors import author_of_object
from snapdiff.analysis.explain.duplicates import identical_buffers, identical_objects
from snapdiff.graph.hashing import factorize
from snapdiff.graph.paths import object_path
from snapdiff.model.arrays import NONE, Ints, commonest, spans, sum_by
from snapdiff.model.paths import HolderPath, StepKind, path_of, steps_of
from snapdiff.model.units import short_name
from snapdiff.storage.schema import Frame, Note, Origin, Ref, Root, Trait, TypeInfo

_TELLING_SHARE = 0.2
_LONGEST_WAY = 100
_NAMED_STEPS = (StepKind.ATTRIBUTE, StepKind.CLOSURE, StepKind.INTERNAL)
_MOST_STACKS = 10
_ALL = 0.9
_WRAPPERS = (
    *(
        "queue.Queue",
        "asyncio.queues.Queue",
        "collections.abc.Mapping",
        "collections.abc.Set",
        "collections.abc.Sequence",
    ),
)
_PLURALS = {"(string)": "strings", "(concatenated string)": "strings", "Object": "objects", "Function": "functions"}
CALLABLES = ("method", "function", "functools.partial", "builtin_function_or_method", "weakref.WeakMethod", "Function")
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
    def _registry(self) -> Referrers | None:
        """Another container that holds all the objects, if the one that was found first is bounded or is none."""
        main = self.leak.main
        if declared_bound(main):
            return next(iter(unbounded_lists(main)), None)
        if self.grows_in_size or (main.entry_flags & Ref.ITEM and not self.first_found_is_chain):
            return None
        whole = (other for other in self.leak.referrers if other.distinct_targets >= _ALL * len(main.entries))
        return next((other for other in whole if self._holds_alone(other)), None)

    def _holds_alone(self, other: Referrers) -> bool:
        """Whether one container makes all these references."""
        length = np.diff(self.snapshot.ref_starts[other.source : other.source + 2])[0]
        return bool(self.tree.labels[other.label].flags & Ref.ITEM and length >= other.distinct_targets)

    @property
    def is_held_elsewhere(self) -> bool:
        return self._registry is not None

    @cached_property
    def first_found(self) -> HolderPath:
        """The path by which the holder tree reached the objects."""
        return object_path(self.tree, self.leak.main.example)

    @property
    def first_found_is_chain(self) -> bool:
        return part_holder(self.leak, 0).ends_in_chain

    @cached_property
    def route(self) -> Route:
        """The way from a root to one entry of the container that grows."""
        if other := self._registry:
            return [*route_to(self.leak.growth, other.source), Link(other.target, self.tree.labels[other.label])]
        return route_of(self.leak.main)

    @cached_property
    def holder(self) -> HolderPath:
        """The path to the container that grows."""
        return path_along(self.leak.growth, self.route) if self._registry else part_holder(self.leak, 0)

    @property
    def entries(self) -> Ints:
        return self.leak.main.entries

    @property
    def containers(self) -> Ints:
        return np.array([self._registry.source]) if self._registry else self.leak.main.containers

    @property
    def is_held_natively(self) -> bool:
        return self.root_kind == Root.NATIVE and not self._registry and len(self.route) <= 2

    @property
    def is_unheld(self) -> bool:
        """Whether the entries are themselves roots, which only native code refers to."""
        return self.is_held_natively and len(self.route) == 1

    @property
    def bound(self) -> tuple[int, int] | None:
        return None if self.is_held_elsewhere else declared_bound(self.leak.main)

    @cached_property
    def storing_stack(self) -> list[Frame]:
        return storing_stack(self.leak.growth, self.containers, self.entries)

    @cached_property
    def making_stack(self) -> list[Frame]:
        """The commonest allocation stack of the entries."""
        objects = self.entry_type.objects
        entries = np.intersect1d(objects, self.entries)
        return making_stack(self.leak.growth, entries if len(entries) else objects)

    @property
    def other_making_stacks(self) -> list[list[Frame]]:
        """The commonest allocation stacks of all the leaked objects."""
        numbers, counts = np.unique(self.stack_numbers, return_counts=True)
        return [self.snapshot.stacks[number] for number in numbers[np.argsort(-counts, kind="stable")[:_MOST_STACKS]]]

    @cached_property
    def stack_numbers(self) -> Ints:
        """The stacks of the leaked objects that have one."""
        numbers = self.entries[:0] if self.snapshot.stack_of is None else self.snapshot.stack_of[self.leak.objects]
        return np.asarray(numbers[numbers > 0])

    def is_an_owner(self, obj: int) -> bool:
        """Whether an object on a path has state of its own, unlike a plain container or an exception."""
        if self.snapshot.noted(Note.SCRIPT, np.array([obj]))[0] != NONE:
            return True
        info = self.snapshot.types[self.snapshot.type_of[obj]]
        is_wrapper = info.origin == Origin.RUNTIME and not {info.name, *info.bases}.isdisjoint(_WRAPPERS)
        is_plain = info.traits & (Trait.COMMON | Trait.PLUMBING) and info.name != "Promise"
        return not (is_plain or is_wrapper or "BaseException" in info.bases)

    @cached_property
    def owner_type(self) -> TypeInfo | None:
        """The class of the nearest object that the container is a part of."""
        owners = (link.obj for link in self.route[-2:0:-1] if self.is_an_owner(link.obj))
        return next((self.snapshot.types[self.snapshot.type_of[obj]] for obj in owners), None)

    def is_users_class(self, found: Growing) -> bool:
        return (
            not found.info.traits & Trait.PLUMBING
            and author_of_object(self.snapshot, int(found.objects[-1])) == Origin.USER
        )

    @property
    def library_types(self) -> list[Growing]:
        return [found for found in self.types if found.info.origin == Origin.LIBRARY]

    @cached_property
    def owner_name(self) -> str:
        """The last name in the path that the user's own code has, rather than a field inside a library."""
        tree, snapshot = self.tree, self.snapshot
        if tree.kind_of[self.route[0].obj] in (Root.USER, Root.STACK):
            for holder, held in reversed(list(pairwise(self.route[-_LONGEST_WAY:]))):
                owner = tree.host[holder.obj]
                info = snapshot.types[snapshot.type_of[owner]]
                is_users = info.origin == Origin.USER or tree.objects.parents[owner] == NONE or info.name in _SCOPES
                is_named = any(step.kind in _NAMED_STEPS for step in steps_of(held.label)[:1])
                if is_users and is_named and not held.label.flags & (Ref.HIDDEN | Ref.ITEM):
                    return path_of([held.label]).last_name
        return self.holder.last_name

    @cached_property
    def holder_name(self) -> str:
        """The name of the container that grows. A wrapper such as a Queue stands for the container within it."""
        owner = self.owner_type
        is_wrapper = owner and not {owner.name, *owner.bases}.isdisjoint(_WRAPPERS)
        return self.holder.last_name if owner and owner.origin != Origin.USER and not is_wrapper else self.owner_name

    @property
    def subject(self) -> str:
        """What there is ever more of, as in "Session objects"."""
        lead = self.lead
        if self.grows_in_size:
            return f"one {lead.name}" if len(lead.objects) == 1 else f"{lead.name} objects"
        if lead.is_a("type") and len(names := self.names_of(lead.objects)) == 1:
            return f"{short_name(names[0])} classes"
        return _PLURALS.get(lead.info.name, f"{lead.name} objects")

    @cached_property
    def loses_entries(self) -> bool | None:
        """Whether any of the entries in the snapshot before the last has gone, or None if that is not known."""
        growth = self.leak.growth
        now = growth.matches[np.isin(growth.earlier_members.nodes, self.leak.main.tops)]
        is_known = len(now) and growth.is_one_process and not self.grows_in_size and not self.is_held_elsewhere
        return bool((now == NONE).mean() > 1 - _ALL) if is_known else None

    @property
    def turnover(self) -> str:
        """A sentence on whether entries also leave the container."""
        if self.loses_entries is None:
            return f"{self.holder_name} has ever more entries."
        if self.loses_entries:
            return f"Entries are added to {self.holder_name} faster than they are removed."
        return f"Entries are added to {self.holder_name}, and the earlier ones are still there."

    def are_finished(self, found: Growing) -> bool | None:
        """Whether most of these objects have ended, or None if the snapshot does not say."""
        states = self.snapshot.noted(Note.IS_FINISHED, found.objects)
        return None if (states == NONE).mean() > 0.5 else bool((states == 1).mean() > 0.5)

    def are_running(self, threads: Growing) -> bool:
        """Whether most of these threads have frames."""
        refs, places = spans(self.snapshot.ref_starts, threads.objects)
        is_frame = np.array([info.name == "frame" for info in self.snapshot.types])
        running = np.unique(places[is_frame[self.snapshot.type_of[self.snapshot.ref_targets[refs]]]])
        return 2 * len(running) > len(threads.objects)

    @cached_property
    def _container_types(self) -> list[TypeInfo]:
        """The type of what holds the entries, and that of the object which it is a part of."""
        if not len(self.containers) or not (self.is_held_elsewhere or self.leak.main.entry_flags & Ref.ITEM):
            return []
        return [
            self.snapshot.types[commonest(self.snapshot.type_of[objects])]
            for objects in (self.containers, self.tree.host[self.containers])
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
        if self.root_kind == Root.GARBAGE or self.is_unheld:  # a cycle has no top
            telling += [found for found in self.types if found.info.origin == Origin.USER]
            telling.sort(key=lambda found: found.info.origin)
        # A backing store counts for its owner, and does not stand for it.
        owners = [
            found for found in self.types if self.tree.is_step(found.objects[-1:])[0] and found.share >= _TELLING_SHARE
        ]
        return telling[0] if telling else max(owners or self.types, key=lambda found: found.bytes_delta)

    @cached_property
    def entry_type(self) -> Growing:
        """The type of the objects that the container holds directly. Of keys and values, it is the more telling."""
        numbers, counts = np.unique(self.snapshot.type_of[self.entries], return_counts=True)
        usual = [self.snapshot.types[number] for number in numbers[counts >= _ALL * counts.max()]]
        entries = (found for found in self.types if found.info in usual)
        return max(entries, key=lambda found: (not found.info.traits & Trait.PLUMBING, found.share), default=self.lead)

    def find(self, *names: str) -> Growing | None:
        """Return the topmost growing type with one of these names, if it grows about as fast as the entries."""
        series = self.leak.main.top_series
        least = 0 if self.grows_in_size else min((series[-1] - series[0]) / 4, self.lead.count_delta / 4)
        return next((found for found in self.types if found.is_a(*names) and found.count_delta >= least), None)

    def on_route(self, name: str) -> Growing | None:
        """Return the last holder of this type, which does not itself multiply."""
        holders = (
            Growing(self.snapshot.types[self.snapshot.type_of[obj]], np.array([obj]), 0, 0, 1)
            for obj, _ in self.route[::-1]
        )
        return next((found for found in holders if found.is_a(name)), None)

    def names_of(self, objects: Ints) -> list[str]:
        """Return up to three names of these objects, the fastest growing first."""
        names = self.snapshot.noted(Note.NAME, objects)
        nodes = np.unique(self.leak.growth.node_of[objects])
        return self.leak.growth.names_that_grow(nodes, np.unique(names[names != NONE]))[:3]

    @cached_property
    def identical_share(self) -> float | None:
        is_one_thing = self.grows_in_size or self.lead.is_a("traceback")
        return None if is_one_thing else identical_objects(self.snapshot, self.lead.objects, self.leak.objects)

    @cached_property
    def identical_buffer_share(self) -> float | None:
        return identical_buffers(self.snapshot, self.leak.objects)
