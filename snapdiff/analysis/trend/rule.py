"""Decides whether one series is growing, has levelled off, or leaves that undecided.

It is growing if its floor still rises: steadily through the noise, or in bursts of which the next is not overdue. It
has levelled if its floor never rose, has been level for long beside the time that it grew, or is converging. All else
is undecided. tests/accuracy/test_trend_rule.py pins the error rates that the numbers here give.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from snapdiff.analysis.trend.floor import Floor, floor_of
from snapdiff.model.arrays import Floats
from snapdiff.model.line import Line, fit_line
from snapdiff.model.timeline import STATES, Series, Shape, TrendFit
from snapdiff.model.verdicts import Trend

_RISE_NOISE = 5  # standard deviations by which the floor must rise for that to count
_SURE = 0.998  # the confidence with which a rate within noise must be positive to be growth
_LIKELY = 3  # standard errors from which such a rate is no longer evidence of being level
_STRAIGHT = 2  # the most scatter around a line, in standard deviations, that is still noise
_LEVEL_FOR = 0.6  # how long a level end must be, beside the time that the growth took
FEWEST_BURSTS = 3  # fewer may be steps that happen once
_SLOWING, _CONVERGING, _STALLED = 0.8, 0.65, 0.25  # the gain in one stretch of time, beside that in the one before
_EVEN = 1.35  # the most by which the gains in equal stretches differ, if the rate is steady
IDLE_SHARE = 0.05  # of the CPU use that went with the growth
_LEVELLED: dict[Shape, Trend] = {"level": "flat", "step": "plateau", "warm-up": "plateau"}


class _Burst(NamedTuple):
    """Consecutive intervals in which the floor rose, from one reading to another."""

    first: int
    last: int
    gain: float


def judge(series: Series, least: float = 0, cpu_use: Floats | None = None) -> TrendFit:
    """Return the state, shape and rate of a series of two readings or more.

    `least` is the smallest rise that counts. `cpu_use` has the program's CPU use in each interval, where it is known.
    """
    fit = _judge_floor(series, least)
    if fit.state != "growing" and cpu_use is not None and (busy := _without_idle_end(series, cpu_use)):
        return worst(fit, _judge_floor(busy, least))
    return fit


def worst(*fits: TrendFit) -> TrendFit:
    """Return the first of the most alarming fits. Several views of one series clear it only if all of them do."""
    return max(fits, key=lambda fit: STATES.index(fit.state))


def _without_idle_end(series: Series, cpu_use: Floats) -> Series | None:
    """Return the series without the idle intervals after its rise, since an idle program shows no leak either way."""
    times, values, _ = series
    rises, top = np.maximum(np.diff(values), 0), int(np.argmax(values >= values.max() - IDLE_SHARE * np.ptp(values)))
    is_idle = (cpu_use * rises.sum() < IDLE_SHARE * (cpu_use @ rises)) & (np.arange(len(rises)) >= top)
    if top < FEWEST_BURSTS or not is_idle.any():
        return None
    if (first := int(is_idle.argmax())) > FEWEST_BURSTS and is_idle[first:].all():
        is_idle[first - 1] = True  # it fell idle during this one
    is_kept = np.append(True, ~is_idle)
    return series._replace(times_s=np.append(times[0], np.diff(times)[~is_idle]).cumsum(), values=values[is_kept])


def _judge_floor(series: Series, least: float) -> TrendFit:
    floor = floor_of(series.times_s, series.values, least)
    least = max(least, floor.slack, series.resolution)
    # A rise counts only if no later reading takes it back.
    kept = floor._replace(values=np.minimum.accumulate(floor.values[::-1])[::-1])
    tolerance = max(least, _RISE_NOISE * floor.noise)
    bursts = _bursts(kept.values, tolerance)
    shape = _by_bursts(kept, bursts, tolerance, never_falls=bool((np.diff(series.values) >= 0).all()))
    if len(series.values) == 2:
        shape = "two-readings" if bursts else "level"
    else:
        by_line = _by_line(floor, least, tolerance, bursts[-1].last if bursts and shape in _LEVELLED else 0)
        if by_line == "rising" or shape in _LEVELLED:
            shape = by_line or shape
        if bursts and shape not in _LEVELLED:
            shape = _slowing(kept, bursts, tolerance) or shape
        if shape == "jump" and floor.values[-1] <= floor.values[:-1].max() and len(bursts) == 1:
            shape = by_line or "level"  # it has been as high before
        if shape == "level" and not floor.tooth and _has_outgrown_its_falls(floor.values, least):
            shape = "noisy"
        if shape in _LEVELLED and 0 < floor.only_fall < len(series.values) - FEWEST_BURSTS:
            since = _judge_floor(series.between(floor.only_fall, len(series.values)), least)
            if since.state == "growing":  # one fall does not show that it always falls
                return TrendFit(series, "one-fall", "unknown", since.line)
    # One rise that began late has its own rate, which the level time before it must not dilute.
    is_late = bursts and shape not in _LEVELLED and (len(bursts) < FEWEST_BURSTS and not floor.noise)
    began = _share(floor, bursts[-1].first) if is_late else 0
    without_spikes = floor._replace(values=np.minimum(floor.values, kept.values + tolerance))
    return _fit(series, without_spikes if shape == "rising" else floor, shape, tolerance, began)


def _has_outgrown_its_falls(values: Floats, least: float) -> bool:
    """Whether the later half lies higher by far more than any fall. With few readings, growth can pass for noise."""
    gain = values[(len(values) + 1) // 2 :].min() - values[: (len(values) + 1) // 2].min()
    return bool(gain > max(least, -2 * np.diff(values).min()))


def _bursts(values: Floats, tolerance: float) -> list[_Burst]:
    bursts: list[_Burst] = []
    level = float(values[0])
    for at, value in enumerate(values.tolist()):
        is_in_burst = bool(bursts) and bursts[-1].last == at - 1
        if value - level > (tolerance / 2 if is_in_burst else tolerance):
            earlier = bursts.pop() if is_in_burst else _Burst(at - 1, at, 0)
            bursts.append(_Burst(earlier.first, at, earlier.gain + value - level))
            level = value
        elif is_in_burst:
            level = value  # the end of that burst, which must not count towards a later one
    return bursts


def _gains_by_third(times: Floats, values: Floats, start: float) -> list[float]:
    """Return the gain in each third of the time from `start`, a share of the whole, to the end."""
    edges = times[0] + (times[-1] - times[0]) * (start + (1 - start) * np.arange(4) / 3)
    return list(np.diff(np.interp(edges, times, values)).tolist())


def _slowing(floor: Floor, bursts: list[_Burst], tolerance: float) -> Shape | None:
    """Return "warm-up" if the floor is converging, "slowing" if it may be, or None if it keeps its pace."""
    start = max(min(bursts[0].first, len(floor.times) - 3), 0)
    times, values = floor.times[start:], floor.values[start:]
    if len(times) < 4:
        rates = np.diff(values) / np.diff(times)
        return "slowing" if rates[-1] < _STALLED * rates[0] else None
    # With few readings, the later half would be a single interval.
    whole, recent = (_gains_by_third(times, values, start) for start in (0, min(0.5, (len(times) - 4) / 4)))

    def slows(gains: list[float], ratio: float) -> bool:
        return 0 < gains[1] <= ratio * gains[0] and gains[2] <= ratio * gains[1]

    first_half = np.interp((times[0] + times[-1]) / 2, times, values) - values[0]
    is_mostly_early = first_half >= _SLOWING * (values[-1] - values[0])
    if slows(recent, _CONVERGING) and is_mostly_early and (len(times) > 5 or recent[2] <= tolerance):
        return "warm-up"
    has_stalled = len(bursts) == 1 and recent[2] + tolerance < _STALLED * min(recent[:2])
    is_slowing = slows(recent, _SLOWING) and recent[0] - recent[2] > tolerance
    is_slower = whole[0] - whole[2] > tolerance  # than at first, and not only than during a step
    return "slowing" if has_stalled or (is_slower and (is_slowing or slows(whole, _CONVERGING))) else None


def _by_line(floor: Floor, least: float, tolerance: float, level_from: int) -> Shape | None:
    """Find a rise that noise hides from the bursts. Return "rising" if it is sure, and "noisy" if it is likely.

    `level_from` is the reading from which the floor seems level after a rise, or 0.
    """
    times = floor.times
    # A level end that swings widely cannot rule out a line through the same swings.
    noise = max(floor.noise, floor.slack / 2, float(floor.values[level_from:].std()) if level_from else 0)
    if not floor.noise and not floor.slack:
        return None
    later = _line_from(floor, 0.5)
    shape: Shape | None = None
    level_start = _share(floor, level_from)
    for start in (0, max(0.25, level_start), max(0.5, level_start), level_start):
        line = _line_from(floor, start)
        gain = line.rate * (times[-1] - line.since)
        if line.readings < 3 or line.scatter > _STRAIGHT * noise or gain <= least:
            continue
        if line.rate > _LIKELY * line.standard_error or gain > tolerance:
            shape = "noisy"
            if gain > _STRAIGHT * noise and later.rate > _CONVERGING * line.rate and line.rate > line.error(_SURE):
                return "rising"
    return shape


def _by_bursts(floor: Floor, bursts: list[_Burst], tolerance: float, never_falls: bool) -> Shape:
    """Judge a floor by when it rose, and by how long it has been level since."""
    if not bursts:
        return "level"
    times, warm_up = floor.times, 0
    if len(bursts) > 1 and not bursts[0].first and bursts[0].gain > 2 * max(burst.gain for burst in bursts[1:]):
        # A warm-up says nothing of how often the rest comes.
        warm_up, bursts = times[bursts[0].last] - times[0], bursts[1:]
    last = bursts[-1]
    level_for, grew_for = times[-1] - times[last.last], times[last.last] - times[bursts[0].first] + warm_up
    longest_wait = np.diff(times[[burst.last for burst in bursts]]).max(initial=0)
    if level_for >= max(_LEVEL_FOR * grew_for, longest_wait):
        return "step" if bursts[0].first else "warm-up"
    if len(bursts) >= FEWEST_BURSTS and level_for < longest_wait:
        return "rising"
    # A level end is no pause if the usual rate would not have shown in it, through the noise or as part of a burst.
    least_shown = max(_RISE_NOISE * floor.noise, tolerance / 2)
    is_too_short = sum(burst.gain for burst in bursts) * level_for < least_shown * grew_for
    if is_too_short and sum(burst.last - burst.first for burst in bursts) >= FEWEST_BURSTS:
        return "rising"
    if level_for:
        return "slowing"
    # A hash table that doubles rises in every second interval, by more each time.
    is_doubling = len(bursts) == 2 and last.first == bursts[0].last + 1 and last.gain > bursts[0].gain
    return "rising" if last.last - last.first > 1 or (is_doubling and never_falls) else "jump"


def _share(floor: Floor, reading: int) -> float:
    """Return the share of the whole time that has passed at a reading."""
    return float((floor.times[reading] - floor.times[0]) / (floor.times[-1] - floor.times[0]))


def _line_from(floor: Floor, start: float) -> Line:
    """Return the line through the readings from `start`, a share of the time, to the end."""
    times = floor.times
    first = min(int(np.searchsorted(times, times[0] + start * (times[-1] - times[0]) * (1 - 1e-9))), len(times) - 2)
    return fit_line(times[first:], floor.values[first:])


def _fit(series: Series, floor: Floor, shape: Shape, tolerance: float, began: float) -> TrendFit:
    """Describe a judged series. The rate of growth is that of the longest end in which it is even."""
    start, trend = 0.5, _LEVELLED.get(shape, "unknown")
    if shape == "rising":
        thirds = {part: _gains_by_third(floor.times, floor.values, part) for part in (0, 0.25, 0.5, 0.75)}
        even = (
            part for part, gains in thirds.items() if max(gains) <= _EVEN * min(gains) + tolerance * bool(floor.noise)
        )
        start = next(even, start)
        first, second, third = thirds[0]
        speeds_up = tolerance < first and _EVEN**0.5 * first < second < third / _EVEN**0.5
        still_speeds_up = _EVEN**0.5 * thirds[0.5][0] < thirds[0.5][2]  # a steady leak that began late does not
        trend = "accelerating" if speeds_up and still_speeds_up else "linear"
        shape = "rising-sawtooth" if floor.tooth else shape
    elif shape not in _LEVELLED:  # from before the middle, or one long interval could hide what is in doubt
        start = _share(floor, int(np.searchsorted(floor.times, floor.times[[0, -1]].mean(), "right")) - 1)
    elif floor.tooth > 0.03 * abs(floor.values[-1]):
        shape, trend = "sawtooth", "flat"
    elif shape == "level" and floor.values[0] - floor.values[-1] > tolerance:
        shape = "falling"
    elif shape == "level":  # it never rose, so all of its readings tell the rate, and its last two alone would not
        start = 0
    line = _line_from(floor, max(start, began))
    is_between_bursts = line.rate <= 0 and shape in ("rising", "rising-sawtooth")
    return TrendFit(series, shape, trend, _line_from(floor, 0) if is_between_bursts else line)
