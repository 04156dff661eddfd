"""Sorts the positions of a column into buckets by their values, and picks the largest of many, each in linear time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from snapdiff.graph.jit import kernel
from snapdiff.model.arrays import Ints

_SAMPLED = 1000  # weights for each that is wanted


class Buckets(NamedTuple):
    """The positions at which a column has the value v are `positions[starts[v]:starts[v + 1]]`, in order."""

    starts: Ints
    positions: Ints

    def of(self, value: int) -> Ints:
        return self.positions[self.starts[value] : self.starts[value + 1]]


def buckets(column: Ints, bucket_count: int) -> Buckets:
    """Index a column whose values are all at least 0 and below `bucket_count`."""
    return Buckets(*_counting_sort(column.astype(np.int32, copy=False), bucket_count))


@kernel
def _counting_sort(column: Ints, bucket_count: int) -> tuple[Ints, Ints]:
    starts, positions = np.zeros(bucket_count + 2, np.int64), np.empty(len(column), np.int32)
    for value in column:
        starts[value + 2] += 1
    for value in range(2, len(starts)):
        starts[value] += starts[value - 1]
    for position in range(len(column)):
        positions[starts[column[position] + 1]] = position
        starts[column[position] + 1] += 1
    return starts[:-1], positions


def largest(weights: Ints, most: int, among: Ints | None = None) -> Ints:
    """Return the positions of the `most` largest weights, or of all for 0. Of equal ones, the earlier comes first.

    With `among`, the weights are `weights[among]`, which for millions would take longer to make than to search.
    """
    among = np.arange(len(weights), dtype=np.int32) if among is None else among.astype(np.int32, copy=False)
    if not 0 < most < len(among):
        return np.argsort(-weights[among], kind="stable")
    # Of rising weights, each would enter the heap. A sample says which are too small for that.
    least = np.partition(weights[among[:: max(len(among) // (most * _SAMPLED), 1)]], -most)[-most]
    chosen = np.sort(_largest(weights.astype(np.int64, copy=False), among, most, int(least)))
    return np.asarray(chosen[np.argsort(-weights[among[chosen]], kind="stable")])


@kernel
def _largest(weights: Ints, among: Ints, most: int, least: int) -> Ints:
    """Keep the best positions so far in a binary heap, with the worst of them on top."""
    heap = np.arange(most)
    for place in range(most // 2, -1, -1):
        _sink(heap, weights, among, place)
    for position in range(most, len(among)):
        if weights[among[position]] >= least and weights[among[position]] > weights[among[heap[0]]]:
            heap[0] = position
            _sink(heap, weights, among, np.int64(0))
    return heap


@kernel
def _sink(heap: Ints, weights: Ints, among: Ints, place: int | np.int64) -> None:
    while True:
        worst = place
        for child in range(2 * place + 1, min(2 * place + 3, len(heap))):
            if (weights[among[heap[child]]], -heap[child]) < (weights[among[heap[worst]]], -heap[worst]):
                worst = child
        if worst == place:
            return
        heap[place], heap[worst], place = heap[worst], heap[place], worst
