"""Finds the tables and buffers that may still be filling, though their size has not changed lately.

A full one is replaced by one that is several times as large, which then takes that many times as long to fill. Its size
is all that shows of an array that a program doubles, and of a Set or a Map of plain numbers in Bun's snapshots.
"""

from __future__ import annotations

import math

import numpy as np

from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.trend.snapshots import Thresholds
from snapdiff.model.arrays import Floats, Ints
from snapdiff.model.name_patterns import UNKNOWN_COLLECTION
from snapdiff.storage.schema import Root

_LEAST_STEP, _LARGEST_STEP = 1.45, 5
_MOST_BYTES_PER_ENTRY = 80  # in a table that is replaced, which is at least half full


def hidden_rates(growth: Growth) -> Floats:
    """Return, for each changed node, the rate at which its table last grew if it may be filling still, or else 0."""
    rates = np.zeros(len(growth.changed))
    for row in _tables(growth, np.arange(len(growth.changed))).tolist():
        if _run_needed(growth, row) > 1:
            sizes = growth.bytes[row]
            rates[row] = (sizes[-1] - sizes[0]) / growth.trends.times[sizes.argmax()]
    return rates


def times_as_long(growth: Growth, nodes: Ints) -> int | None:
    """Return how many times as long a run must be to show whether these tables fill, or None if there are none."""
    rows = growth.row_of[nodes]
    needed = max((_run_needed(growth, row) for row in _tables(growth, rows[rows >= 0]).tolist()), default=0)
    return math.ceil(needed) if needed > 1 else None


def _tables(growth: Growth, rows: Ints) -> Ints:
    """Return the rows of the collections whose number is constant, and which are now at their largest."""
    if growth.snapshot.about.runtime != "bun":
        return _doubled_buffers(growth, rows)
    is_collection = np.array([info.name in ("Map", "Set") for info in growth.types], np.bool_)
    rows = rows[is_collection[growth.node_types[growth.changed[rows]]]]
    sizes, counts = growth.bytes[rows], growth.counts[rows]
    is_largest = (sizes[:, -1] == sizes.max(axis=1)) & (sizes[:, -1] > sizes[:, 0])
    # An empty collection has no table yet, so the count may have risen by that one part of each.
    return np.asarray(rows[is_largest & (counts[:, 0] > 0) & (counts[:, -1] <= 2 * counts[:, 0])])


def _doubled_buffers(growth: Growth, rows: Ints) -> Ints:
    """Return the rows of the program's buffers that have got larger at least twice, and by a multiple each time."""
    if growth.snapshot.about.runtime != "cpython" or not growth.trends.is_by_timer:
        return rows[:0]
    sizes, counts, nodes = growth.bytes[rows], growth.counts[rows], growth.changed[rows]
    has_entries = np.array([info.is_a("list", "dict", "set") for info in growth.types], np.bool_)
    is_buffer = np.isin(growth.kinds[nodes], (Root.USER, Root.STACK)) & ~has_entries[growth.node_types[nodes]]
    are_steps, are_level = sizes[:, 1:] >= _LEAST_STEP * sizes[:, :-1], np.diff(sizes) == 0
    is_doubling = (are_steps | are_level).all(axis=1) & (are_steps.sum(axis=1) >= 2) & (sizes[:, 0] > 0)
    return np.asarray(rows[is_buffer & is_doubling & (np.ptp(counts, axis=1) == 0)])


def _run_needed(growth: Growth, row: int) -> float:
    """Return when steady growth would have replaced the table again, as a multiple of the run's length."""
    sizes, times = growth.bytes[row], growth.trends.times + 1  # the work began about an interval before the first
    at = int(sizes.argmax())
    if _shown_entries(growth, at) * _MOST_BYTES_PER_ENTRY >= sizes[at - 1]:
        return 0  # they are objects, and so are judged by their own number
    return float(min(sizes[at] / max(sizes[at - 1], 1), _LARGEST_STEP) * times[at] / times[-1])


def _shown_entries(growth: Growth, at: int) -> int:
    """Return how many entries of collections a snapshot has, of the types that rose in the interval before it."""
    rows = np.flatnonzero(growth.counts[:, at] - growth.counts[:, at - 1] >= Thresholds().objects)
    labels = (growth.labels[label].text for label in growth.node_labels[growth.changed[rows]].tolist())
    are_entries = np.array([text.startswith(f"<{UNKNOWN_COLLECTION}") for text in labels], np.bool_)
    return int(growth.counts[rows[are_entries], at].sum())
