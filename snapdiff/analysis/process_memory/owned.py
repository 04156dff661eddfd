"""Tells native memory that an object of the program owns from memory that a library has lost.

A physics world or a search index grows where no snapshot can look. But it frees its memory when it is destroyed, so
what counts is how much was left once Python had shut down.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from snapdiff.analysis.detect.authors import author_of_frame, author_of_object, is_kept_by_user
from snapdiff.analysis.explain.undoing import class_members
from snapdiff.analysis.series.growth import Growth
from snapdiff.graph.holders import HolderTree
from snapdiff.graph.members import attributes_of
from snapdiff.model.arrays import NONE, Ints, Mask
from snapdiff.model.snapshot import Snapshot
from snapdiff.model.stacks import site_of
from snapdiff.model.timeline import Event, Timeline
from snapdiff.storage import timeline as events
from snapdiff.storage.schema import Frame, Library, Origin, Root, Trait

_MOST_LEFT_SHARE, _MOST_OWNERS = 0.25, 100
_CLOCK_ERROR_S = 0.5


def exit_record(timeline: Timeline | None, pid: int | None) -> Event | None:
    """Return the event in which a process has recorded the memory that it left."""
    found = (event for event in (timeline.events if timeline else ()) if event.kind == events.LEFT_AT_EXIT)
    return next((event for event in found if event.pid == pid), None)


def was_freed(growth: Growth, record: Event | None, gain_bytes: int, seen_bytes: int) -> bool | None:
    """Return whether the memory that a series has gained was freed by the end, or None if that is not known.

    `seen_bytes` is how much of it the sampler saw, since the record has no more than that.
    """
    first, last = (growth.heaps[end].about.taken_at or 0 for end in (0, -1))
    if record is None or record.time_s < last - _CLOCK_ERROR_S or not 0 < gain_bytes <= 2 * seen_bytes:
        return None
    pairs = re.findall(r"(\d{1,15}):(\d{1,18})", record.detail)
    left = [(record.time_s - int(ms) / 1000, int(size_bytes)) for ms, size_bytes in pairs]
    if not left or 2 * (left[-1][0] - first) > last - first:  # it has only the latest intervals
        return None
    left = [(began_at, size_bytes) for began_at, size_bytes in left if began_at >= first - _CLOCK_ERROR_S]
    if sum(size_bytes for _, size_bytes in left) < _MOST_LEFT_SHARE * seen_bytes:
        return True
    # What came after the series may be a late import, or else the same buffer, made larger.
    stayed_bytes = sum(size_bytes for began_at, size_bytes in left if began_at < last - _CLOCK_ERROR_S)
    return False if 2 * stayed_bytes >= seen_bytes and events.WITH_THREADS not in record.detail else None


def users_names_on(snapshot: Snapshot, stacks: Sequence[Sequence[Frame]]) -> list[str]:
    """Return the globals and attributes that the user's lines in these stacks use."""
    lines = (site_of(tuple(stack)) for stack in stacks if stack)
    return [name for line in lines if line.origin == Origin.USER for name in snapshot.names_on(line)]


def _is_librarys(snapshot: Snapshot) -> Mask:
    return np.array([info.origin == Origin.LIBRARY for info in snapshot.types], np.bool_)


def _held_by_user(tree: HolderTree, is_wanted: Mask) -> Ints:
    """Return the instances of the wanted types that the user's modules and stacks lead to."""
    snapshot = tree.snapshot
    is_instance = is_wanted & ~snapshot.types_with(Trait.IMPORTED) & ~snapshot.types_with(Trait.COMMON)
    is_users = (tree.kind_of == Root.USER) | (tree.kind_of == Root.STACK)
    return np.flatnonzero(is_instance[snapshot.type_of] & is_users & (tree.objects.parents != NONE))


def possible_owners(tree: HolderTree) -> list[int]:
    """Return the libraries' objects with native parts of unknown size that the user's code holds, one for each name.

    Those on a class, such as a model's validator, are made along with it, and are left out.
    """
    snapshot, is_librarys = tree.snapshot, _is_librarys(tree.snapshot)
    has_no_module = np.array(["." not in info.name for info in snapshot.types], np.bool_)  # as Rust's classes
    is_handle = snapshot.types_with(Trait.OPAQUE) & (is_librarys | has_no_module)
    objects = _held_by_user(tree, is_librarys)
    handles = np.flatnonzero(is_handle[snapshot.type_of] & (tree.objects.parents != NONE))
    objects = objects[np.isin(objects, np.append(handles, tree.host[tree.objects.parents[handles]]))]
    objects = objects[np.sort(np.unique(tree.claimed_as[objects], return_index=True)[1])][:_MOST_OWNERS]
    return [
        obj
        for obj in objects.tolist()
        if not tree.labels[tree.claimed_as[obj]].text.endswith("__") and is_kept_by_user(tree, obj)
    ]


def owners_on_lines(tree: HolderTree, stacks: Sequence[Sequence[Frame]]) -> list[int]:
    """Return the libraries' objects that the user's code holds, and that may own the native memory of these lines.

    A line names such an object, or else calls a method of its class.
    """
    snapshot, names = tree.snapshot, set(users_names_on(tree.snapshot, stacks))
    libraries = {author_of_frame(snapshot, frame) for stack in stacks for frame in stack}
    is_opaque = snapshot.types_with(Trait.OPAQUE)
    objects = _held_by_user(tree, is_opaque | _is_librarys(snapshot))

    def is_of_stack(obj: int) -> bool:
        return isinstance(author := author_of_object(snapshot, obj), Library) and author in libraries

    def has_handle(obj: int) -> bool:
        return bool(is_opaque[snapshot.type_of[[obj, *attributes_of(snapshot, obj).values()]]].any())

    is_named = np.array([label.text.removeprefix(".") in names for label in tree.labels], np.bool_)
    named = objects[is_named[tree.claimed_as[objects]]][:_MOST_OWNERS].tolist()
    if found := [obj for obj in named if is_of_stack(obj) or has_handle(obj)]:
        return found
    one_of_each = objects[np.unique(snapshot.type_of[objects], return_index=True)[1]].tolist()
    called = [obj for obj in one_of_each if is_of_stack(obj) and not names.isdisjoint(class_members(snapshot, obj))]
    return list(objects[np.isin(snapshot.type_of[objects], snapshot.type_of[called])][:_MOST_OWNERS].tolist())
