"""Passes over a forest that is given as a column of parents, and an order with parents before their children."""

from __future__ import annotations

import numpy as np

from snapdiff.graph.hashing import mix_in_kernel
from snapdiff.graph.jit import kernel
from snapdiff.model.arrays import NONE, Ints


@kernel
def _inherit(order: Ints, parents: Ints, values: Ints) -> None:
    for member in order:
        if values[member] == NONE and parents[member] != NONE:
            values[member] = values[parents[member]]


@kernel
def _accumulate(order: Ints, parents: Ints, values: Ints) -> None:
    for member in order[::-1]:
        if parents[member] != NONE:
            values[parents[member]] += values[member]


@kernel
def _descend(order: Ints, parents: Ints, values: Ints) -> None:
    for member in order:
        if parents[member] != NONE:
            values[member] += values[parents[member]]


@kernel
def _hash_paths(parents: Ints, steps: Ints, hashes: Ints) -> None:
    for member in range(len(parents)):
        if hashes[member] == 0:
            hashes[member] = mix_in_kernel(hashes[parents[member]] if parents[member] != NONE else 0, steps[member])


class Forest:
    """A set of trees over numbered members, in which a top member has the parent NONE."""

    def __init__(self, parents: Ints, order: Ints | None = None) -> None:
        """Wrap a column of parents. Without an order, parents must have lower numbers than their children."""
        self.parents = parents.astype(np.int32, copy=False)
        self.order = (np.arange(len(parents)) if order is None else order).astype(np.int32, copy=False)

    def __len__(self) -> int:
        return len(self.parents)

    def inherit(self, values: Ints) -> Ints:
        """Replace each NONE by the value of the nearest ancestor that has one."""
        inherited = values.astype(np.int32)
        _inherit(self.order, self.parents, inherited)
        return inherited

    def nearest(self, members: Ints) -> Ints:
        """Return, for each member of the forest, the nearest of `members` at or above it, or NONE."""
        marks = np.full(len(self), NONE, np.int32)
        marks[members] = members
        _inherit(self.order, self.parents, marks)
        return marks

    def topmost(self, members: Ints) -> Ints:
        """Return those of `members` that have no other above them."""
        return np.asarray(members[np.append(self.nearest(members), NONE)[self.parents[members]] == NONE])

    def subtree_totals(self, values: Ints) -> Ints:
        """Return, for each member, the sum of `values` over it and its descendants."""
        totals = values.astype(np.int64)
        _accumulate(self.order, self.parents, totals)
        return totals

    def line_totals(self, values: Ints) -> Ints:
        """Return, for each member, the sum of `values` over it and its ancestors."""
        totals = values.astype(np.int64)
        _descend(self.order, self.parents, totals)
        return totals

    def path_hashes(self, steps: Ints, known: Ints | None = None) -> Ints:
        """Hash the steps from the top down to each member, but keep each hash in `known` that is not 0."""
        hashes = np.zeros(len(self), np.int64) if known is None else known.astype(np.int64)
        _hash_paths(self.parents, steps.astype(np.int64), hashes)
        return hashes

    def lineage(self, member: int) -> list[int]:
        """Return the members on the path from the top down to `member`."""
        line = []
        while member != NONE:
            line.append(member)
            member = int(self.parents[member])
        return line[::-1]
