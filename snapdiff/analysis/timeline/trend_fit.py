"""Decides whether a noisy series, read at uneven times, keeps growing.

1. If it falls again and again, only its troughs count, which sees through a sawtooth.
2. A long series becomes the medians of equal stretches of time, so that the error of the rate allows for readings that
   are not independent.
3. One outsized jump is taken out, since a step is no leak and would distort the rate of one.
4. The whole, and then ever later parts, are cut into thirds. It is a leak if one of them gains in its last two thirds,
   is not fading, and has not been level for longer than it ever paused before.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from snapdiff.model.timeline import Floats, Series, Shape, TrendFit
from snapdiff.model.verdicts import Trend

LEAST_BYTES = 256_000
_LEAST_SHARE, _LEAST_SHARE_OF_FEW = 0.002, 0.01  # of the level
_FEW, _ENOUGH_FOR_NOISE, _STRETCHES = 5, 12, 24
_PARTS = (0, 1 / 3, 1 / 2, 3 / 4)  # where each begins
_FADING, _EVEN, _OUTSIZED = 0.75, 1.35, 0.35
_TOOTH = 0.15  # the least fall that counts, as a share of the range
_T_95 = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.1)  # Student's t, by degrees of freedom


class _Line(NamedTuple):
    rate: float
    error: float | None
    since_s: float
    start_value: float


class _Judgement(NamedTuple):
    shape: Shape
    trend: Trend
    line: _Line


def fit_trend(series: Series, least: float = LEAST_BYTES) -> TrendFit:
    """Return the shape and the rate of a series of two readings or more. `least` is the smallest gain that counts."""
    times, values = _without_shutdown(series.times_s, series.values)
    if len(values) == 2:
        return TrendFit(series, "two-readings", "unknown", *_fit(times, values, series.resolution))
    share = _LEAST_SHARE if len(values) >= _FEW else _LEAST_SHARE_OF_FEW
    least = max(least, share * float(np.median(values)))
    judgement = _of_sawtooth(times, values, least, series.resolution) or _of_plain(
        times, values, least, series.resolution
    )
    return TrendFit(series, judgement.shape, judgement.trend, *judgement.line)


def _without_shutdown(times: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Drop the last readings if they caught the program freeing its memory as it ended."""
    tail = max(2, len(values) // 20)
    if len(values) >= 8:
        peak = len(values) - tail - 1 + int(values[-tail - 1 :].argmax())
        if values[peak] - values[-1] > _TOOTH * np.ptp(values):
            return times[: peak + 1], values[: peak + 1]
    return times, values


def _noise(values: Floats) -> float:
    """The standard deviation of one reading, unmoved by slopes and by rare jumps."""
    rises = np.diff(values)
    return 1.05 * float(np.median(np.abs(rises - np.median(rises)))) if len(values) >= _ENOUGH_FOR_NOISE else 0


def _jitter(values: Floats) -> float:
    """Of a few readings, only the falls tell how much a gain must be to mean anything."""
    falls = -np.diff(values)
    return 2.5 * float(np.median(falls[falls > 0])) if len(values) < _ENOUGH_FOR_NOISE and falls.max() > 0 else 0


def _fit(times: Floats, values: Floats, resolution: float) -> _Line:
    offsets = times - times.mean()
    spread = float(offsets @ offsets)
    rate = float(offsets @ (values - values.mean())) / spread
    error = resolution / float(np.ptp(times)) or None
    if len(values) > 2:
        residuals = values - values.mean() - rate * offsets
        deviation = (float(residuals @ residuals) / (len(values) - 2)) ** 0.5
        error = max(_T_95[min(len(values) - 3, len(_T_95) - 1)] * deviation / spread**0.5, error or 0)
    return _Line(rate, error, float(times[0]), float(values.mean() + rate * offsets[0]))


def _falls(values: Floats, least_fall: float) -> list[tuple[int, int]]:
    """Each fall, from its peak to its trough. One that is still under way at the end is left out."""
    falls: list[tuple[int, int]] = []
    levels, peak, trough = values.tolist(), 0, None
    for at, value in enumerate(levels):
        if trough is None:
            if value >= levels[peak]:
                peak = at
            elif levels[peak] - value > least_fall:
                trough = at
        elif value < levels[trough]:
            trough = at
        elif value - levels[trough] > least_fall:
            falls.append((peak, trough))
            peak, trough = at, None
    return falls + ([(peak, trough)] if trough is not None and (trough < len(levels) - 1 or trough == peak + 1) else [])


def _of_sawtooth(times: Floats, values: Floats, least: float, resolution: float) -> _Judgement | None:
    falls = _falls(values, max(9 * _noise(values), _TOOTH * float(np.ptp(values)), least))
    if not falls:
        return None
    peaks, troughs = np.array(falls).T
    height = float(np.median(values[peaks] - values[troughs]))
    start = int(values[: peaks[0] + 1].argmin())
    floor = np.unique(np.append(start, troughs)) if start < peaks[0] else troughs
    period_s = float(np.diff(np.append(times[0], times[troughs])).max())
    has_ended = times[-1] - times[troughs[-1]] > 1.5 * period_s or values[-1] > values[peaks].max() + height
    is_one_dip = len(falls) == 1 and (
        height < 0.75 * (values[peaks[0]] - values[start]) or values[-1] > values[peaks[0]] + height / 4
    )
    stays_down = len(falls) == 1 and values[-1] - values[troughs[0]] < height / 4
    if has_ended or is_one_dip or stays_down or len(floor) < 2:
        envelope = values if len(values) < _ENOUGH_FOR_NOISE else np.minimum.accumulate(values[::-1])[::-1]
        judgement = _of_plain(times, envelope, least, resolution)
        has_fallen = judgement.shape == "level" and values[0] - values[-1] > height / 2
        return judgement._replace(shape="falling") if has_fallen else judgement
    if len(floor) > 2:
        # A reading catches a trough up to one rise late.
        missed = float(np.median(np.diff(values))) * (len(floor) < 2 * _FEW)
        least = max(least, height / 10, missed + 4 * _noise(values), _jitter(values) / 2)
        judgement = _of_plain(times[floor], values[floor], least, resolution, missed)
        if judgement.shape == "rising":
            return judgement._replace(shape="rising-sawtooth")
    later = floor[len(floor) // 3 :]
    shape: Shape = "sawtooth" if height > 0.03 * np.median(values) else "level"
    return _Judgement(shape, "flat", _fit(times[later], values[later], resolution))


def _medians(times: Floats, values: Floats) -> tuple[Floats, Floats, float]:
    """Return the medians of equal stretches of time, and the standard deviation of each."""
    if len(values) <= 2 * _STRETCHES:
        return times, values, _noise(values)
    cuts = np.searchsorted(times, np.linspace(times[0], times[-1], _STRETCHES + 1)[1:-1])
    stretches = [rows for rows in np.split(np.arange(len(times)), cuts) if len(rows)]
    if len(stretches) < _FEW:  # a few bursts of readings
        stretches = np.array_split(np.arange(len(times)), _STRETCHES)
    middles, levels = (np.array([np.median(column[rows]) for rows in stretches]) for column in (times, values))
    return middles, levels, 1.25 * _noise(values) / (len(values) / len(stretches)) ** 0.5


def _without_step(times: Floats, values: Floats) -> tuple[Floats, bool]:
    rises, gaps = np.diff(values), np.diff(times)
    at = int(rises.argmax())
    gain = max(values[-1] - values[0], rises[at])
    if gain <= 0 or rises[at] / gain - gaps[at] / gaps.sum() <= _OUTSIZED:
        return values, False
    usual = float(np.median(np.delete(rises / gaps, at))) * gaps[at] * (len(values) >= _FEW)
    return values + (rises[at] - usual) * (np.arange(len(values)) <= at), True


def _has_levelled(times: Floats, values: Floats, noise: float) -> bool:
    highs = np.maximum.accumulate(values)
    gain, span_s = highs[-1] - values[0], times[-1] - times[0]
    slack = max(3 * noise, 0.02 * gain)
    reached = int(np.argmax(highs >= highs[-1] - slack))
    quiet_s = times[-1] - times[reached]
    advances = times[: reached + 1][np.append(True, np.diff(highs[: reached + 1]) > slack / 4)]
    longest_pause_s = np.diff(advances).max(initial=0)
    return bool(quiet_s >= max(0.1 * span_s, 1.6 * longest_pause_s) and gain * quiet_s / span_s > 2.5 * slack)


def _of_plain(times: Floats, values: Floats, least: float, resolution: float, doubt: float = 0) -> _Judgement:
    """Judge a series that is no sawtooth. `doubt` is how far any one value may be off."""
    times, raw, noise = _medians(times, values)
    values, has_step = _without_step(times, raw)
    jitter = _jitter(raw)
    least, doubt = max(least, 4 * noise, jitter), max(doubt, jitter / 2)
    found, has_faded = None, False
    for part in _PARTS:
        start = int(np.searchsorted(times, times[0] + part * np.ptp(times) * (1 - 1e-9)))
        when, levels = times[start:], values[start:]
        fewest = _FEW if jitter and start else 3 if part <= 1 / 2 else 4
        if len(levels) < fewest or (has_step and len(values) < _FEW and start == 0):
            continue
        first, second, third = gains = np.diff(np.interp(np.linspace(when[0], when[-1], 4), when, levels))
        line = _fit(when, levels, 0)
        if second < _FADING * first and third < _FADING * second:
            has_faded = True
        elif (
            gains.sum() >= max(least, noise * (25 if has_faded else 8 if start else 0))
            and min(second, third) >= 0.1 * gains.sum()
            and third >= (0.85 * first if has_faded else 0.3 * second)
            and (len(levels) < _FEW or line.rate > (line.error or 0) * (1.25 if jitter else 1))
            and not _has_levelled(when, levels, noise)
        ):
            is_even = gains.max() <= _EVEN * gains.min() + 2 * doubt
            speeds_up = bool(0 < 1.15 * first < second < third / 1.15 and third >= 1.5 * first + 4 * doubt)
            was_speeding_up = found is not None and found.trend == "accelerating" and first < second < third
            trend: Trend = (
                "accelerating" if speeds_up or (was_speeding_up and (part > 1 / 2 or not is_even)) else "linear"
            )
            if found is None or is_even or trend == "accelerating":
                found = _Judgement("rising", trend, _fit(when, levels, resolution))
            if is_even:
                break
    if found:
        return found
    later = min(int(np.searchsorted(times, times[-1] - np.ptp(times) / 3)), len(times) - 2)
    line, gain = _fit(times[later:], values[later:], resolution), raw[-1] - raw[0]
    if gain >= max(least, 6 * noise):
        is_step = has_step and int(np.diff(raw).argmax()) > 0
        return _Judgement("step" if is_step else "warm-up", "plateau", line)
    return _Judgement("falling" if -gain >= least else "level", "flat", line)
