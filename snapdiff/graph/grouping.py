"""Kernels that group or sample all objects in one pass, where numpy would need several temporary columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from snapdiff.graph.hashing import empty_table, mix_in_kernel
from snapdiff.graph.jit import kernel, lean_kernel
from snapdiff.model.arrays import NONE, Ints, Mask


def number_pairs(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Number the distinct pairs in order of appearance. Return each pair's number, and each number's first position.

    The table grows with the distinct pairs, so it stays in the processor's cache if they are few.
    """
    numbers, firsts, done, count = np.empty(len(first), np.int32), np.zeros(0, np.int32), 0, 0
    while done < len(first):
        firsts = np.resize(firsts, max(4 * count, 256))
        done, count = _number_pairs(first, second, numbers, firsts, empty_table(2 * len(firsts)), done, count)
    return numbers, firsts[:count]


@lean_kernel
def _number_pairs(
    first: Ints, second: Ints, numbers: Ints, firsts: Ints, table: Ints, start: int, count: int
) -> tuple[int, int]:
    """Number pairs from `start` until `firsts` is full. Return the position reached and the count of distinct pairs."""
    for known in range(count):
        table[_slot_of(first, second, firsts, table, np.int64(firsts[known]))] = known
    for position in range(start, len(first)):
        slot = _slot_of(first, second, firsts, table, position)
        if table[slot] == NONE:
            if count == len(firsts):
                return position, count
            table[slot], firsts[count] = count, position
            count += 1
        numbers[position] = table[slot]
    return len(first), count


@lean_kernel
def _slot_of(first: Ints, second: Ints, firsts: Ints, table: Ints, position: Any) -> Any:
    """Return the slot that has the number of the pair at a position, or else the free one for it."""
    mask = np.uint64(len(table) - 1)  # an unsigned index needs no check for a negative one
    slot = np.uint64(mix_in_kernel(np.int64(first[position]), np.int64(second[position]))) & mask
    while table[slot] != NONE:
        other = np.uint32(firsts[np.uint32(table[slot])])
        if first[other] == first[position] and second[other] == second[position]:
            break
        slot = (slot + np.uint64(1)) & mask
    return slot


def pair_totals(first: Ints, second: Ints, sizes: Ints, other_sizes: Ints) -> Ints:
    """Return a row for each distinct pair, in order of appearance: its first position, count and two totals."""
    numbers, firsts = number_pairs(first, second)
    rows = np.zeros((len(firsts), 4), np.int64)
    rows[:, 0] = firsts
    _add_up(numbers, sizes, other_sizes, rows)
    return rows


@lean_kernel
def _add_up(numbers: Ints, sizes: Ints, other_sizes: Ints, rows: Ints) -> None:
    for position in range(len(numbers)):
        row = np.uint32(numbers[position])
        rows[row, 1] += 1
        rows[row, 2] += sizes[position]
        rows[row, 3] += other_sizes[position]


@kernel
def positions_with(column: Ints, is_wanted: Mask) -> Ints:
    """Return the positions at which a column has one of the few values that are marked."""
    return np.array([position for position in range(len(column)) if is_wanted[np.uint32(column[position])]])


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
