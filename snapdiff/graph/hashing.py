"""Grouping and joining of integer keys by open addressing, several times quicker than sorting them."""

from __future__ import annotations

from typing import Any

import numpy as np

from snapdiff.graph.jit import kernel
from snapdiff.model.arrays import NONE, Ints, Mask

_MULTIPLIER = np.int64(0x2545F4914F6CDD1D)


def mix(first: Any, second: Any) -> Any:
    """Return a hash of two integers, or of two columns, that depends on their order."""
    value = (first ^ (first >> 29)) * _MULTIPLIER + second
    value = (value ^ (value >> 32)) * _MULTIPLIER
    return value ^ (value >> 29)


mix_in_kernel = kernel(mix)


def table_slots(entries: int) -> int:
    return 1 << (3 * entries // 2 + 1).bit_length()


def empty_table(entries: int) -> Ints:
    """Return an empty hash table large enough for `entries` keys."""
    return np.full(table_slots(entries), NONE, np.int32)


@kernel
def _probe(table: Ints, keys: Ints, queries: Ints, insert: bool) -> Ints:
    """Return, for each query, the first position in `keys` that has its value."""
    found = np.empty(len(queries), np.int32)
    mask = np.uint64(len(table) - 1)  # an unsigned index needs no check for a negative one
    for position in range(len(queries)):
        query = queries[position]
        # Neighbouring addresses get neighbouring slots, which keeps most look-ups within the processor's cache.
        slot = np.uint64(mix_in_kernel(query >> 16, query & 15) + ((query >> 4) & 4095)) & mask
        while table[slot] != NONE and keys[np.uint32(table[slot])] != query:
            slot = (slot + np.uint64(4099)) & mask
        if insert and table[slot] == NONE:
            table[slot] = position
        found[position] = table[slot]
    return found


def _as_keys(values: Ints) -> Ints:
    return np.require(values.view(np.int64) if values.dtype == np.uint64 else values, np.int64, ["C", "W"])


class Index:
    """A hash index that finds the positions of values in a column."""

    def __init__(self, keys: Ints) -> None:
        self._keys, self._table = _as_keys(keys), empty_table(len(keys))
        self.firsts = _probe(self._table, self._keys, self._keys, True)

    def find(self, queries: Ints) -> Ints:
        """Return the first position of each query, or NONE."""
        return _probe(self._table, self._keys, _as_keys(queries), False)


def positions_in(column: Ints, wanted: Ints) -> Ints:
    """Return the same as `Index(column).find(wanted)`, in less memory if the column is much the longer."""
    column, wanted = _as_keys(column), _as_keys(wanted)
    likely = np.flatnonzero(_may_be_among(column, wanted, np.zeros(table_slots(len(wanted)), np.uint8)))
    return np.asarray(np.append(likely, NONE).astype(np.int32)[Index(column[likely]).find(wanted)])


@kernel
def _may_be_among(column: Ints, wanted: Ints, bits: Ints) -> Mask:
    """Return a mask of the values that are wanted, and of a few others, by a Bloom filter with one hash."""
    mask, found = len(bits) - 1, np.empty(len(column), np.bool_)
    for value in wanted:
        bit = mix_in_kernel(value, 0)
        bits[np.uint64(bit >> 3 & mask)] |= 1 << (bit & 7)
    for position in range(len(column)):
        bit = mix_in_kernel(column[position], 0)
        found[position] = bits[np.uint64(bit >> 3 & mask)] >> (bit & 7) & 1
    return found


def factorize(keys: Ints) -> tuple[Ints, Ints]:
    """Number the distinct keys in order of appearance. Returns each key's number, and each number's first position."""
    numbers = Index(keys).firsts
    return numbers, np.flatnonzero(_renumber(numbers))


@kernel
def _renumber(firsts: Ints) -> Mask:
    """Replace each first position by its rank among them. Return a mask of those positions."""
    is_first, count = np.zeros(len(firsts), np.bool_), 0
    for position in range(len(firsts)):
        is_first[position] = firsts[position] == position
        firsts[position] = count if is_first[position] else firsts[np.uint32(firsts[position])]
        count += is_first[position]
    return is_first


def pair(high: Ints, low: Ints) -> Ints:
    """Return one key for two columns of indexes, either of which may hold NONE."""
    return (high.astype(np.int64) << 32) + (low.astype(np.int64) + 1)
