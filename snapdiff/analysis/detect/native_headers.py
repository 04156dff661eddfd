"""Ties the buffers of Unity's native collections to their headers.

C# points to the small header of a `NativeList` or a `NativeHashMap`, and only that header points to the buffer. A
capture has no native bytes, so such a buffer has no referrer although it is held. What shows is that their numbers
grow in step.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.series.growth import BeforeAfter, Growth
from snapdiff.model.arrays import Mask
from snapdiff.model.unity_bases import CONTAINER_MEMORY
from snapdiff.storage.schema import Root

_LARGEST_HEADER_BYTES = 256
_MOST_HEADERS_PER_BUFFER = 4  # other small allocations look the same, and an empty collection has no buffer


def are_container_memory(growth: Growth, totals: BeforeAfter) -> Mask:
    return np.asarray(np.array([CONTAINER_MEMORY in info.bases for info in growth.types], np.bool_)[totals.keys])


def headers_among(growth: Growth, totals: BeforeAfter) -> BeforeAfter:
    """Return the totals of the allocations that the game's C# points to, and that are as small as a header."""
    is_small = (totals.count_after > 0) & (totals.bytes_after <= _LARGEST_HEADER_BYTES * totals.count_after)
    is_held = growth.kinds[totals.nodes] < Root.PROFILER
    return totals.where(are_container_memory(growth, totals) & is_small & is_held)


def buffer_gain(growth: Growth, totals: BeforeAfter) -> int:
    """Return how many more allocations of native containers there are that no C# object points to."""
    is_buffer = are_container_memory(growth, totals) & (growth.kinds[totals.nodes] == Root.NATIVE)
    return int(totals.count_delta[is_buffer].sum())


def behind_headers(suspects: list[Suspect]) -> Iterator[tuple[int, int]]:
    """Yield pairs of a suspect made of such buffers and the only suspect whose headers grow in step with them."""
    growth = suspects[0].growth
    if not any(CONTAINER_MEMORY in info.bases for info in growth.types):
        return
    headers = np.array([headers_among(growth, suspect.by_type).count_delta.sum() for suspect in suspects])
    for number, suspect in enumerate(suspects):
        if (buffers := buffer_gain(growth, suspect.by_type)) > 0:
            owners = np.flatnonzero((headers >= buffers) & (headers <= _MOST_HEADERS_PER_BUFFER * buffers))
            if len(owners) == 1:
                yield number, int(owners[0])
