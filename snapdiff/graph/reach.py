"""Finds the objects that are reachable from given roots."""

from __future__ import annotations

import numpy as np

from snapdiff.graph.jit import kernel
from snapdiff.model.arrays import Ints, Mask, starts_of


def reachable(starts: Ints, targets: Ints, follows: Mask, roots: Ints) -> Mask:
    """Return a mask of the objects reachable from `roots` along the references that `follows` marks."""
    reached = np.zeros(len(starts) - 1, np.bool_)
    _spread(starts, targets, follows, np.unique(roots).astype(np.int32), reached)
    return reached


def reachable_by_pairs(count: int, sources: Ints, targets: Ints, roots: Ints) -> Mask:
    """Return a mask of the objects reachable from `roots`, in a graph given as unsorted pairs."""
    by_source = targets[np.argsort(sources, kind="stable")].astype(np.int32)
    return reachable(
        starts_of(np.bincount(sources, minlength=count)), by_source, np.ones(len(targets), np.bool_), roots
    )


@kernel
def _spread(starts: Ints, targets: Ints, follows: Mask, roots: Ints, reached: Mask) -> None:
    waiting, count = np.empty(len(reached), np.int32), 0
    for root in roots:
        reached[root], waiting[count] = True, root
        count += 1
    while count:
        count -= 1
        source = waiting[count]
        for ref in range(starts[source], starts[source + 1]):
            if follows[ref] and not reached[targets[ref]]:
                reached[targets[ref]], waiting[count] = True, targets[ref]
                count += 1
