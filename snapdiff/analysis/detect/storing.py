"""Finds the stack that stores into a growing container: the one that last had to enlarge it."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.series.growth import Growth
from snapdiff.model.arrays import NONE, Ints, commonest
from snapdiff.model.snapshot import Snapshot
from snapdiff.storage.schema import Frame, Note, Origin


def storing_stack(growth: Growth, containers: Ints, entries: Ints) -> list[Frame]:
    """Return the stack that stores the entries into these containers, or an empty one if that is not known.

    A container that was filled at start-up may still have that storage. So it must have been enlarged during the
    series, or by a function that also makes the entries.
    """
    snapshot, containers = growth.snapshot, np.unique(containers)
    numbers = snapshot.noted(Note.STORAGE_STACK, containers)
    known = numbers > 0
    if not known.any():
        return []
    stack = snapshot.stacks[commonest(numbers[known])]
    if all(frame.origin >= Origin.RUNTIME for frame in stack):  # as when a new thread lists itself
        return []
    totals, fullest = growth.by_type, containers[known][snapshot.sizes[containers[known]].argmax()]
    is_its_type = totals.keys == growth.type_numbers[snapshot.type_of[fullest]]
    if totals.bytes_delta[is_its_type & (totals.nodes == growth.node_of[fullest])].sum() > 0:
        return stack
    makers = {(frame.file, frame.function) for frame in making_stack(growth, entries)}
    innermost = next((frame for frame in stack if frame.origin < Origin.RUNTIME), None)
    outer = users_frame(stack)
    return stack if any(frame and (frame.file, frame.function) in makers for frame in (innermost, outer)) else []


def making_stack(growth: Growth, objects: Ints) -> list[Frame]:
    """Return the commonest allocation stack of these objects, or an empty one."""
    snapshot = growth.snapshot
    numbers = objects[:0] if snapshot.stack_of is None else snapshot.stack_of[objects]
    numbers = numbers[snapshot.stacks.sites[numbers] != NONE]
    if not len(numbers):
        return []
    weights = None if snapshot.stacks.weights is None else snapshot.stacks.weights[numbers]
    return snapshot.stacks[int(np.bincount(numbers, weights).argmax())]


def users_frame(stack: list[Frame]) -> Frame | None:
    """Return the innermost frame of the user's code."""
    return next((frame for frame in stack if frame.origin == Origin.USER), None)


def names_used(snapshot: Snapshot, stack: list[Frame]) -> tuple[str, ...]:
    """Return the names that the innermost of the user's lines uses, as far as they were recorded."""
    line = users_frame(stack)
    return snapshot.names_on(line) if line else ()
