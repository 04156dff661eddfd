"""Decides from a few readings whether something keeps growing. Functions take one series in each row."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from snapdiff.model.arrays import Ints, Mask
from snapdiff.model.verdicts import Trend

_LONG = 8  # readings
_STRETCHES = 4
_FADING = 0.7  # each rise at most this share of the one before: a cache that is filling up
_LEAP = 0.9
_STALLED = 0.25  # the last rise below this share of the usual one


class Thresholds(NamedTuple):
    """The least growth per interval that is reported."""

    objects: int = 20
    bytes: int = 16 * 1024


def _landmarks(series: Ints) -> Ints:
    """Return a short series as it is, and a long one as the low of each quarter, which removes a sawtooth."""
    if series.shape[1] < _LONG:
        return series
    return np.stack([stretch.min(axis=1) for stretch in np.array_split(series, _STRETCHES, axis=1)], axis=1)


def _short_rise(series: Ints) -> Ints:
    rises = np.diff(series, axis=1)
    intervals = rises.shape[1]
    if intervals == 1:
        return np.asarray(np.maximum(rises[:, 0], 0))
    active = np.logical_or.accumulate(rises != 0, axis=1)  # growth may begin late
    lengths = active.sum(axis=1)
    ordered = np.sort(np.where(active, rises, np.iinfo(np.int64).max), axis=1)
    usual = ordered[np.arange(len(rises)), np.maximum(lengths - 1, 0) // 2]
    last, before_last = rises[:, -1], rises[:, -2]
    keeps_rising = (lengths >= 2) & ((active & (rises <= 0)).sum(axis=1) <= (lengths - 1) // 3)
    keeps_rising &= (usual > 0) & (series[:, -1] > series[:, :-1].max(axis=1))
    keeps_rising &= last >= _STALLED * np.where(lengths == 2, (last + before_last) / 2, usual)
    if intervals >= 3:
        keeps_rising &= ~(rises[:, -2:] <= _FADING * rises[:, -3:-1]).all(axis=1)
    # A hash table doubles, so steady filling leaves intervals in which it stays as it is.
    leaps = (rises >= _LEAP * series[:, :-1]) & (series[:, :-1] > 0)
    keeps_doubling = (leaps | (rises == 0)).all(axis=1) & (leaps.sum(axis=1) >= 2) & leaps[:, -1]
    return np.where(keeps_rising, usual, np.where(keeps_doubling, rises.sum(axis=1) // intervals, 0))


def sustained_rise(series: Ints) -> Ints:
    """Return the usual rise of each series, or 0 for one that does not keep growing."""
    if series.shape[1] < _LONG:
        return _short_rise(series)
    tail = series[:, -max(3, series.shape[1] // _STRETCHES) :]
    has_levelled = (tail == tail[:, :1]).all(axis=1)
    recent = series[:, -_STRETCHES:]
    has_broken_out = recent[:, 1] > series[:, :-_STRETCHES].max(axis=1)
    overall = np.where(has_levelled, 0, _short_rise(_landmarks(series)))
    return np.asarray(np.maximum(overall, np.where(has_broken_out, _short_rise(recent), 0)))


def is_steady(series: Ints) -> bool:
    """Whether one series rises too evenly for chance."""
    rises = np.diff(_landmarks(series[None])[0])
    return len(rises) > 1 and bool(rises.min() >= (0.8 if len(rises) == 2 else 0.6) * rises.mean() > 0)


def keeps_falling(series: Ints) -> Mask:
    """Whether each series falls in every interval, until nothing is left."""
    falls = (np.diff(series, axis=1) < 0) | (series[:, :-1] == 0)
    return np.asarray(falls.all(axis=1) & (series[:, -1] < series[:, 0]))


def per_interval(series: Ints) -> float:
    """Return the mean rise of one series, leaving out a first interval that warm-up has inflated."""
    rises = np.diff(series)
    if len(rises) >= 3 and rises[0] > 4 * np.median(rises) > 0:
        rises = rises[1:]
    return float(rises.mean())


def trend_of(series: Ints) -> Trend:
    if len(series) == 2:
        return "unknown"
    if not sustained_rise(series[None])[0]:
        return "plateau" if series[-1] > series[0] else "flat"
    rises = np.diff(_landmarks(series[None])[0])
    return "accelerating" if rises[0] > 0 and (np.diff(rises) > 0).all() and rises[-1] >= 1.5 * rises[0] else "linear"
