"""Unpacks a column that the C library has packed. See docs/file-format.md."""

from __future__ import annotations

import numpy as np

from snapdiff.graph.jit import lean_kernel
from snapdiff.model.arrays import Ints

_LANE_BITS = 6


def unpack(packed: Ints, values: Ints) -> bool:
    """Fill `values`, and return whether the bytes were well formed and held exactly so many."""
    return _unpack(packed, values, np.zeros(1 << _LANE_BITS, np.int64))


@lean_kernel
def _unpack(packed: Ints, values: Ints, last: Ints) -> bool:
    count = shift = code = 0
    for byte in packed:
        if shift > 56 or count == len(values):
            return False
        code |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            lane, zigzag = code & (len(last) - 1), code >> _LANE_BITS
            last[lane] += (zigzag >> 1) ^ -(zigzag & 1)
            values[count] = last[lane]
            count, shift, code = count + 1, 0, 0
    return count == len(values) and not shift
