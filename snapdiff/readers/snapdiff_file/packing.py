"""Unpacks a column that the C library has packed. See docs/file-format.md."""

from __future__ import annotations

import numpy as np

from snapdiff.graph.jit import lean_kernel
from snapdiff.model.arrays import Ints


@lean_kernel
def unpack(packed: Ints, values: Ints) -> int:
    """Fill `values` from its start, and return how many there were, or -1 if the bytes are malformed."""
    count = shift = 0
    value = zigzag = np.uint64(0)
    for byte in packed:
        if shift > 63 or count == len(values):
            return -1
        zigzag |= np.uint64(byte & 0x7F) << np.uint64(shift)
        shift += 7
        if byte < 0x80:
            value += (zigzag >> np.uint64(1)) ^ (np.uint64(0) - (zigzag & np.uint64(1)))
            values[count] = value
            count, shift, zigzag = count + 1, 0, np.uint64(0)
    return -1 if shift else count
