"""Kernels that group or sample all objects in one pass, where numpy would need several temporary columns."""

from __future__ import annotations

import numpy as np

from snapdiff.graph.hashing import mix_in_kernel
from snapdiff.graph.jit import kernel
from snapdiff.model.arrays import NONE, Ints


@kernel
def pair_totals(first: Ints, second: Ints, sizes: Ints, other_sizes: Ints) -> Ints:
    """Return a row for each distinct pair, in order of appearance: its first position, count and two totals."""
    rows, table, count = np.zeros((256, 4), np.int64), np.full(1024, NONE, np.int32), 0
    start = 0
    while True:
        start, count = _add_pairs(first, second, sizes, other_sizes, rows, table, start, count)
        if start == len(first):
            return rows[:count]
        rows = np.concatenate((rows, np.zeros((3 * len(rows), 4), np.int64)))
        table = np.full(4 * len(rows), NONE, np.int32)
        for row in range(count):
            slot = mix_in_kernel(np.int64(first[rows[row, 0]]), np.int64(second[rows[row, 0]])) & (len(table) - 1)
            while table[slot] != NONE:
                slot = (slot + 1) & (len(table) - 1)
            table[slot] = row


@kernel
def _add_pairs(
    first: Ints, second: Ints, sizes: Ints, other_sizes: Ints, rows: Ints, table: Ints, start: int, count: int
) -> tuple[int, int]:
    """Add pairs from `start` until `rows` is full. Return the position reached and the number of rows in use."""
    mask = len(table) - 1
    for position in range(start, len(first)):
        slot = mix_in_kernel(np.int64(first[position]), np.int64(second[position])) & mask
        row = table[slot]
        while row != NONE and (first[rows[row, 0]] != first[position] or second[rows[row, 0]] != second[position]):
            slot = (slot + 1) & mask
            row = table[slot]
        if row == NONE:
            if count == len(rows):
                return position, count
            table[slot], row, rows[count, 0] = count, count, position
            count += 1
        rows[row, 1] += 1
        rows[row, 2] += sizes[position]
        rows[row, 3] += other_sizes[position]
    return len(first), count


@kernel
def sample(ids: Ints, groups: Ints, shares: Ints) -> Ints:
    """Return the positions of about the given share of each group.

    They are chosen by id, so that the same objects are chosen in every snapshot.
    """
    chosen, count = np.empty(len(ids), np.int32), 0
    for position in range(len(ids)):
        if mix_in_kernel(ids[position], 0) & 0xFFFF < shares[groups[position]] * 0x10000:
            chosen[count] = position
            count += 1
    return chosen[:count].copy()


@kernel
def firsts_and_steps(order: Ints, groups: Ints, hosts: Ints, group_count: int) -> tuple[Ints, Ints]:
    """Return for each group its first member in `order`, and how many of its members are their own hosts."""
    firsts, steps = np.full(group_count, NONE, np.int32), np.zeros(group_count, np.int64)
    for member in order:
        if firsts[groups[member]] == NONE:
            firsts[groups[member]] = member
        steps[groups[member]] += hosts[member] == member
    return firsts, steps
