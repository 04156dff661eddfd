"""Names for the kinds of column, and helpers for rows stored end to end."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
NONE = -1  # in a column of indexes


def starts_of(lengths: Ints) -> Ints:
    """Return where each row of these lengths begins, followed by the total."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def spans(starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Return the positions of all entries of `rows`, and for each position its place in `rows`."""
    lengths = starts[rows + 1] - starts[rows]
    places = np.repeat(np.arange(len(rows)), lengths)
    return np.arange(len(places)) + (starts[rows] - starts_of(lengths)[:-1])[places], places


def sum_by(groups: Ints, values: Ints, length: int) -> Ints:
    return np.bincount(groups, values, length).astype(np.int64)


def mask_of(members: Ints, length: int) -> Mask:
    mask = np.zeros(length, np.bool_)
    mask[members] = True
    return mask


def commonest(values: Ints) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
