"""Chooses the way to a container that its owner would recognise.

The holder tree takes the first way that it finds from the user's variables. That can be a detour to something which a
library's module names directly, or lead through the key of a weak table or through an event loop.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from snapdiff.analysis.detect.authors import author_of_object, is_users_call
from snapdiff.analysis.series.growth import Growth
from snapdiff.graph.holders import HolderTree
from snapdiff.graph.members import attributes_of
from snapdiff.model.arrays import NONE, Ints, spans
from snapdiff.model.paths import HolderPath, StepKind, path_of, steps_of
from snapdiff.model.snapshot import RESUMABLE
from snapdiff.storage.schema import TEMPORARY_LABEL, Label, Note, Origin, Ref, Root, Trait

_MOST_DIRECT_STEPS = 3


class Link(NamedTuple):
    """An object, and the label of the root or the reference that leads to it."""

    obj: int
    label: Label


Route = list[Link]


def route_to(growth: Growth, obj: int) -> Route:
    """Return the clearest way from a root to an object."""
    route = from_waiting_call(growth.tree, _from_main_call(growth, claimed_route(growth.tree, obj)))
    objects, refs = np.array([link.obj for link in route]), growth.snapshot.ref_labels
    by_table, by_global = (_first_ref(growth, some, objects) for some in (growth.weak_items, growth.library_globals))
    for at in reversed(range(1, len(route))):
        is_by_key = by_table[at] != NONE and route[at].label.flags & Ref.HIDDEN
        if is_by_key or (by_global[at] != NONE and _is_detour(growth, route[: at + 1])):
            ref = _attribute_or(growth, route[at].obj, by_table[at]) if is_by_key else by_global[at]
            start = claimed_route(growth.tree, int(growth.snapshot.sources_of(np.array(ref))))
            if not set(objects[at:].tolist()).intersection(link.obj for link in start):
                return [*start, Link(route[at].obj, growth.snapshot.labels[refs[ref]]), *route[at + 1 :]]
    return route


def path_along(growth: Growth, route: Route, *further: Label) -> HolderPath:
    """Return the path of a route. A module's `this` is no name that anyone knows, so its class stands for it."""
    labels, snapshot = [link.label for link in route], growth.snapshot
    if len(route) > 1 and labels[1].text == ".this":
        labels[1] = Label(f".<{snapshot.types[snapshot.type_of[route[1].obj]].name}>")
    return path_of([*labels, *further])


def is_temporary(tree: HolderTree, obj: int) -> bool:
    """Whether only an expression or a loop that is under way holds an object, and no variable or attribute."""
    labels = (tree.labels[tree.claimed_as[holder]] for holder in reversed(tree.objects.lineage(obj)))
    return next((label for label in labels if not label.flags & (Ref.HIDDEN | Ref.ITEM)), None) == TEMPORARY_LABEL


def claimed_route(tree: HolderTree, obj: int) -> Route:
    """Return the way that the holder tree took."""
    return [Link(one, tree.labels[tree.claimed_as[one]]) for one in tree.objects.lineage(obj)]


def _from_main_call(growth: Growth, route: Route) -> Route:
    """Leave out a way through a library, such as an event loop, to a variable of the program's outermost call."""
    snapshot, roots, objects = growth.snapshot, growth.snapshot.roots, [link.obj for link in route]
    if growth.tree.kind_of[objects[0]] != Root.LIBRARY:
        return route
    in_calls = np.flatnonzero(snapshot.noted(Note.IS_USERS_CALL, np.array(objects)) != NONE)
    outermost = np.flatnonzero(roots.kinds == Root.STACK)[:2]
    calls = (Link(int(roots.objects[at]), snapshot.labels[roots.labels[at]]) for at in outermost)
    call = next((call for call in calls if not call.label.text.endswith("<module>()")), None)
    if not len(in_calls) or call is None or not is_users_call(snapshot, call.obj):
        return route
    variables = {obj: name for name, obj in attributes_of(snapshot, call.obj).items()}
    for at in range(in_calls[-1] + 1, len(route)):
        if objects[at] in variables:
            return [call, Link(objects[at], Label(f".{variables[objects[at]]}")), *route[at + 1 :]]
    return route


def from_waiting_call(tree: HolderTree, route: Route) -> Route:
    """Start at the user's coroutine or generator, if a scheduler holds it. The way there is wherever it last waited."""
    snapshot, objects = tree.snapshot, np.array([link.obj for link in route[:-1]], np.int64)
    calls = np.flatnonzero(snapshot.noted(Note.IS_USERS_CALL, objects) != NONE).tolist()
    type_names = {at: snapshot.types[snapshot.type_of[objects[at]]].name for at in calls}
    if not (at := max((at for at, name in type_names.items() if name in RESUMABLE), default=0)):
        return route
    is_awaited = type_names[at] == "coroutine" and route[at].label.flags & Ref.HIDDEN
    if not (is_awaited or _is_through_scheduler(tree, route[: at + 1])):
        return route
    return [Link(route[at].obj, Label(call_name(tree, route[at].obj))), *route[at + 1 :]]


def _is_through_scheduler(tree: HolderTree, route: Route) -> bool:
    """Whether a route takes private steps, and passes an object of a library's or the runtime's class."""
    holders = (tree.snapshot.types[tree.snapshot.type_of[link.obj]] for link in route[1:-1])
    # A built-in type, such as a function or a generator, has no module in its name.
    foreign = (info.origin != Origin.USER and "." in info.name and not info.traits & Trait.COMMON for info in holders)
    return any(foreign) and path_of([link.label for link in route]).is_private


def call_name(tree: HolderTree, call: int) -> str:
    """Return the name of a coroutine or a generator of the user's, such as `app.worker()`."""
    snapshot, inner = tree.snapshot, np.array([call])
    name = f"{snapshot.names[snapshot.noted(Note.NAME, inner)[0]]}()"
    for _ in range(2):  # to its function or its frame, and then to the globals
        refs = spans(snapshot.ref_starts, inner)[0]
        inner = snapshot.ref_targets[refs[snapshot.label_flags[snapshot.ref_labels[refs]] & Ref.HIDDEN != 0]]
    scopes = inner[(tree.objects.parents[inner] == NONE) & (tree.kind_of[inner] == Root.USER)]
    return f"{tree.labels[tree.claimed_as[scopes[0]]].text}.{name}" if len(scopes) else name


def _first_ref(growth: Growth, refs: Ints, objects: Ints) -> Ints:
    """Return one of `refs`, which are sorted by target, for each object that has any."""
    if not len(refs):
        return np.full(len(objects), NONE)
    targets = growth.snapshot.ref_targets[refs]
    at = np.minimum(np.searchsorted(targets, objects), len(refs) - 1)
    return np.where(targets[at] == objects, refs[at], NONE)


def _attribute_or(growth: Growth, obj: int, otherwise: int) -> int:
    """Return the reference by which one of the program's objects has this one as an attribute, if there is one."""
    snapshot = growth.snapshot
    refs = np.flatnonzero(snapshot.ref_targets == obj)
    sources = growth.tree.host[snapshot.sources_of(refs)]
    is_object = np.array([info.name != "frame" for info in snapshot.types])[snapshot.type_of[sources]]
    is_programs = np.isin(growth.tree.kind_of[sources], (Root.USER, Root.STACK))
    found = refs[is_object & is_programs & (snapshot.label_flags[snapshot.ref_labels[refs]] == Ref.PLAIN)]
    return int(found[0]) if len(found) else otherwise


def _is_detour(growth: Growth, route: Route) -> bool:
    """Whether a route from the user's code to another's object is nameless, long, or passes through containers."""
    end = route[-1].obj
    if growth.tree.kind_of[end] != Root.USER or author_of_object(growth.snapshot, end) == Origin.USER:
        return False
    steps = [step for link in route if not link.label.flags & Ref.HIDDEN for step in steps_of(link.label)]
    is_direct = 0 < len(steps) <= _MOST_DIRECT_STEPS
    return not is_direct or any(step.kind in (StepKind.ITEM, StepKind.CLOSURE) for step in steps)
