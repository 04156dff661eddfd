"""Reduces a series to its floor: a few dozen readings of the memory that is not given back."""

from __future__ import annotations

from statistics import median
from typing import NamedTuple

import numpy as np

from snapdiff.model.arrays import Floats

_STRETCHES = 24
_JUMP = 5  # times the usual change between readings
_FALL_NOISE = 9  # standard deviations; noise alone does not span this many, even in thousands of readings
_FALL_SHARE = 0.15  # of the whole range
_TOOTH_VARIES = 1.5  # the most by which the unfinished last tooth may outlast or outgrow the others


class Floor(NamedTuple):
    times: Floats
    values: Floats
    noise: float  # the standard deviation of one value
    slack: float = 0  # how much too high a value may be, because a reading catches a trough late
    tooth: float = 0  # the height of the sawtooth above it, if there is one
    only_fall: int = 0  # the reading at which that sawtooth ended its fall, if it has fallen just once


def noise_of(values: Floats) -> float:
    """Return the standard deviation of one reading. Only a series that ever falls has any, and jumps do not count."""
    rises = np.diff(values).tolist()
    falls = [-rise for rise in rises if rise < 0]
    if not falls:
        return 0
    usual, bends = median(rises), np.diff(rises).tolist()
    estimates = []
    # The rises vary little under a sawtooth, and their changes vary little where the slope changes.
    for changes, variances in (([rise - usual for rise in rises], 2), (bends, 6)):
        sizes = [abs(change) / variances**0.5 for change in changes]
        most = _JUMP * min(median(sizes or [0]), median(falls))
        if 2 * len(squares := [size**2 for size in sizes if size <= most]) >= len(sizes) > 0:
            estimates.append((sum(squares) / len(squares)) ** 0.5)
    return float(min(estimates, default=median(falls)))


def falls_in(values: Floats, least: float) -> list[tuple[int, int]]:
    """Return the peak and the trough of each large fall. One that is still under way at the end is left out."""
    least = max(least, _FALL_NOISE * noise_of(values), _FALL_SHARE * float(values.max() - values.min()))
    falls: list[tuple[int, int]] = []
    levels, peak, trough = values.tolist(), 0, None
    for at, value in enumerate(levels):
        if trough is None:
            if value >= levels[peak]:
                peak = at
            elif levels[peak] - value > least:
                trough = at
        elif value < levels[trough]:
            trough = at
        elif value - levels[trough] > least:
            falls.append((peak, trough))
            peak, trough = at, None
    return falls + ([(peak, trough)] if trough is not None and (trough < len(levels) - 1 or trough == peak + 1) else [])


def floor_of(times: Floats, values: Floats, least: float) -> Floor:
    """Return the troughs of a series that falls again and again, or else the medians of equal stretches of time."""
    return _troughs(times, values, least) or _medians(times, values)


def _troughs(times: Floats, values: Floats, least: float) -> Floor | None:
    if not (falls := falls_in(values, least)):
        return None
    peaks, troughs = np.array(falls).T
    start = int(values[: peaks[0] + 1].argmin())
    is_start_low = start < peaks[0] and (len(falls) == 1 or values[start] <= values[troughs[0]])
    lows = np.append(start, troughs) if is_start_low else troughs
    height, period = float((values[peaks] - values[troughs]).max()), np.diff(np.append(times[0], times[troughs])).max()
    has_ended = times[-1] - times[lows[-1]] > _TOOTH_VARIES * period
    has_broken_out = values[-1] - values[lows[-1]] > _TOOTH_VARIES * (values[peaks] - values[lows[0]]).max()
    is_one_dip = len(falls) == 1 and values[peaks[0]] - values[start] > _TOOTH_VARIES * height
    are_spikes = np.median(values - np.interp(times, times[lows], values[lows])) < _FALL_SHARE * height
    if len(lows) < 2 or has_ended or has_broken_out or is_one_dip or (are_spikes and len(values) > 2 * len(lows) + 1):
        return None
    slack = float(np.median(values[np.minimum(troughs + 1, len(values) - 1)] - values[troughs]))
    noise = max(noise_of(values[lows]), noise_of(values))
    return Floor(times[lows], values[lows], noise, slack, height, int(troughs[0]) * (len(falls) == 1))


def _medians(times: Floats, values: Floats) -> Floor:
    """Medians ignore spikes, and are closer to independent than neighbouring readings are."""
    if len(values) <= 2 * _STRETCHES:
        return Floor(times, values, noise_of(values))
    cuts = np.unique(np.searchsorted(times, np.linspace(times[0], times[-1], _STRETCHES + 1)[1:-1]))
    if len(cuts) < _STRETCHES / 4:  # the readings come in a few clumps
        cuts = np.arange(1, _STRETCHES) * len(times) // _STRETCHES
    middles, medians = (np.array(list(map(np.median, np.split(column, cuts)))) for column in (times, values))
    jitter = noise_of(values)
    noise = max(noise_of(medians), jitter * (len(medians) / len(values)) ** 0.5)
    # A climb within the last stretch, as before a crash, would be lost in its median.
    if values[-1] > max(values[: cuts[-1]].max(), medians[-1]) + _FALL_NOISE * jitter:
        middles[-1], medians[-1] = times[-1], values[-1]
    return Floor(middles, medians, noise)


def gains_within(values: Floats, allowance: Floats) -> Floats:
    """Return how much of each rise in `values` is covered by a new high of `allowance` in the same interval."""
    return np.asarray(np.diff(values).clip(0, np.diff(np.maximum.accumulate(allowance))))
