"""Finds the container that grows in a leak, the way to it, and its name."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise, takewhile

import numpy as np

from snapdiff.analysis.detect.apparent_limits import seems_limited
from snapdiff.analysis.detect.authors import Author, author_of_root, is_users_call
from snapdiff.analysis.detect.bounds import declared_bound, expired_by, share_beyond_limit, unbounded_holders
from snapdiff.analysis.detect.leaks import Leak, part_holder, route_of
from snapdiff.analysis.detect.linked_entries import Linking, linking_of
from snapdiff.analysis.detect.referrers import Referrers
from snapdiff.analysis.detect.routes import Link, Route, path_along, route_to
from snapdiff.analysis.detect.storing import storing_stack
from snapdiff.analysis.series.survivors import Survivors
from snapdiff.graph.paths import object_path
from snapdiff.model.arrays import NONE, Ints, commonest
from snapdiff.model.paths import HolderPath, StepKind, path_of, steps_of
from snapdiff.model.units import short_name
from snapdiff.storage.schema import Frame, Note, Origin, Ref, Root, Trait, TypeInfo

NEARLY_ALL = 0.9
_LONGEST_WAY = 100
_NAMED_STEPS = (StepKind.ATTRIBUTE, StepKind.CLOSURE, StepKind.INTERNAL)
_VARIABLES, _INTO_ENTRIES = (StepKind.ATTRIBUTE, StepKind.CLOSURE), (StepKind.ITEM, StepKind.FIELD)
_WRAPPERS = (
    *("queue.Queue", "asyncio.queues.Queue", "multiprocessing.queues.Queue", "_thread._local"),
    *("collections.abc.Mapping", "collections.abc.Set", "collections.abc.Sequence"),
)
_SCOPES = ("function", "Function", "system / Context", "Object", "types.SimpleNamespace")


class Container:
    """The facts about what holds one leak's objects. Each is computed when it is first asked for."""

    def __init__(self, leak: Leak) -> None:
        self.leak, self.snapshot, self.tree = leak, leak.growth.snapshot, leak.growth.tree
        self.grows_in_size = leak.main.grows_in_size
        self.are_survivors = leak.main.has_survivors
        self.counts_only_survivors = isinstance(leak.growth, Survivors)
        self.root_kind = Root(leak.main.kind)

    @cached_property
    def _registry(self) -> Referrers | None:
        """Another container that holds all the objects, if the one that was found first is bounded or is none."""
        main = self.leak.main
        if declared_bound(main):
            return next(iter(unbounded_holders(main)), None)
        if self.grows_in_size or (main.entry_flags & Ref.ITEM and not self.first_found_is_chain):
            return None
        whole = (other for other in self.leak.referrers if other.distinct_targets >= NEARLY_ALL * len(main.entries))
        return next((other for other in whole if self._holds_alone(other)), None)

    def _holds_alone(self, other: Referrers) -> bool:
        """Whether one container makes all these references."""
        return bool(self.tree.labels[other.label].flags & Ref.ITEM and other.may_be_of_one(self.snapshot))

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

    @property
    def root_author(self) -> Author:
        """Whose code the route starts in."""
        return author_of_root(self.tree, self.route[0].obj)

    @property
    def route_types(self) -> list[TypeInfo]:
        """The types of the holders on the route."""
        return [self.snapshot.types[self.snapshot.type_of[link.obj]] for link in self.route[:-1]]

    @cached_property
    def own_route(self) -> Route:
        """The route from the last of the user's calls on it. A thread or a task only runs that call."""
        ends = range(len(self.route) - 2, max(len(self.route) - _LONGEST_WAY, 0), -1)
        return self.route[next((at for at in ends if is_users_call(self.snapshot, self.route[at].obj)), 0) :]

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
        return None if self.is_held_elsewhere or self.linking else declared_bound(self.leak.main)

    @cached_property
    def share_beyond_limit(self) -> float | None:
        return share_beyond_limit(self.leak.main)

    @cached_property
    def seems_limited(self) -> bool:
        return not self.leak.is_sure and seems_limited(self.leak)

    @cached_property
    def linking(self) -> Linking | None:
        return linking_of(self.leak.main)

    @cached_property
    def storing_stack(self) -> list[Frame]:
        """The stack that stores the entries. Among survivors, it would be that of the many which leave."""
        return [] if self.counts_only_survivors else storing_stack(self.leak.growth, self.containers, self.entries)

    def is_an_owner(self, obj: int) -> bool:
        """Whether an object on a path has state of its own, unlike a plain container or an exception."""
        if self.snapshot.noted(Note.SCRIPT, np.array([obj]))[0] != NONE:
            return True
        info = self.snapshot.types[self.snapshot.type_of[obj]]
        is_wrapper = info.origin == Origin.RUNTIME and info.is_a(*_WRAPPERS)
        is_plain = info.traits & (Trait.COMMON | Trait.PLUMBING) and info.name != "Promise"
        return not (is_plain or is_wrapper or "BaseException" in info.bases)

    @cached_property
    def owner_type(self) -> TypeInfo | None:
        """The class of the nearest object that the container is a part of."""
        owners = (link.obj for link in self.own_route[-2:0:-1] if self.is_an_owner(link.obj))
        return next((self.snapshot.types[self.snapshot.type_of[obj]] for obj in owners), None)

    @cached_property
    def owner_name(self) -> str:
        """The last name in the path that the user's own code has, rather than a field inside a library."""
        tree, snapshot, start = self.tree, self.snapshot, self.own_route[0].obj
        if tree.kind_of[start] in (Root.USER, Root.STACK) or is_users_call(snapshot, start):
            names = {step.name for step in self.holder.unrolled()}
            for holder, held in reversed(list(pairwise(self.own_route[-_LONGEST_WAY:]))):
                owner = tree.host[holder.obj]
                info = snapshot.types[snapshot.type_of[owner]]
                is_scope = (
                    holder.obj == start
                    or tree.objects.parents[owner] == NONE
                    or info.name in _SCOPES
                    or info.is_a("type")
                )
                is_users = is_scope or info.origin == Origin.USER
                is_named = any(step.kind in _NAMED_STEPS for step in steps_of(held.label)[:1])
                name = path_of([held.label]).last_name  # the holder has none that the series has shown to be data
                if is_users and is_named and not held.label.flags & (Ref.HIDDEN | Ref.ITEM) and name in names:
                    return name
        return self.holder.last_name

    @cached_property
    def variable_name(self) -> str:
        return self._with_keys(self.owner_name)

    def _with_keys(self, name: str) -> str:
        """Add the steps from a name to the container, as in `config["history"]` or `rows[*]`."""
        if author_of_root(self.tree, self.own_route[0].obj) != Origin.USER:  # a library's keys may be data
            return name
        steps = self.holder.steps if self.grows_in_size else self.holder.steps[:-1]
        places = [at for at, step in enumerate(steps) if step.name == name and step.kind in _VARIABLES]
        rest = takewhile(lambda step: step.kind in _INTO_ENTRIES, steps[places[-1] + 1 :] if places else ())
        return name + "".join(step.text for step in rest)

    @cached_property
    def holder_name(self) -> str:
        """The name of the container that grows. A wrapper such as a Queue stands for the container within it."""
        owner = self.owner_type
        if owner is None or owner.origin == Origin.USER:
            return self.variable_name
        return (
            path_along(self.leak.growth, self.route[: self.route_types.index(owner) + 1]).last_name
            if owner.is_a(*_WRAPPERS)
            else self._with_keys(self.holder.last_name)
        )

    @property
    def loses_entries(self) -> bool | None:
        return None if self.is_held_elsewhere else self.leak.main.loses_entries

    @cached_property
    def expired_by(self) -> str | None:
        return None if self.is_held_elsewhere else expired_by(self.leak.main)

    @property
    def turnover(self) -> str:
        """A sentence on whether entries also leave the container."""
        if self.are_survivors:
            return f"Entries do leave {self.holder_name}, but some from each interval are still there."
        if self.loses_entries is None:
            return f"{self.holder_name} has ever more entries."
        if self.loses_entries:
            return f"Entries are added to {self.holder_name} faster than they are removed."
        return f"Entries are added to {self.holder_name}, and the earlier ones are still there."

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
        return any(info.is_a(*names) for info in self._container_types)
