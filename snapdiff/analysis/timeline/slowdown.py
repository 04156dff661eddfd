"""Says how the speed of the work has changed, and whether it moves with memory, the collector's time or swapping.

The run is cut into windows, each with the time that a step took in it and the mean of each other figure. A figure
moves with the speed if it rose, correlates with that time, and explains it about as well as the best of them, or as one
sudden change does. Any two figures that drift one way correlate, so nothing here is a cause.
"""

from __future__ import annotations

import time
from typing import Literal

import numpy as np

from snapdiff.analysis.trend.timelines import judge_metric
from snapdiff.model.arrays import Floats
from snapdiff.model.line import fit_line
from snapdiff.model.logs import AXES
from snapdiff.model.timeline import Clock, Event, Progress, Series, Slowdown, Timeline, Track, TrendFit
from snapdiff.model.units import duration, size
from snapdiff.storage.timeline import PAUSED

_MOST_WINDOWS, _FEWEST_WINDOWS = 24, 5
_LEAST_CHANGE, _SURE = 0.1, 0.99  # of the speed, and the confidence that it has a trend
_FIGURES = ("memory", "collector", "swap")
_CORRELATED, _SUDDEN = 0.7, 0.9
_SLACK = 0.1  # the share of the variance that a figure may leave unexplained, beyond twice what the best one does
_LEAST_RISE = 0.02  # of the memory's level, for memory and swap; of the time, for the collector
_HELD_UP = 0.02  # the share of an interval from which a pause for a snapshot spoils it
_LATE_S = 60  # by which a trainer's last line may follow the last reading of memory


def _unix_shift_s(clock: Clock, time_s: float) -> float:
    """Return what turns a time into Unix time. One without a zone is taken to be in this machine's."""
    return -time.localtime(min(time_s, 2**32)).tm_gmtoff if clock == "local" else 0


def _aligned(progress: Progress, timeline: Timeline, memory: Series, notes: list[str]) -> dict[str, Series]:
    """Return the trainer's metrics on the timeline's clock."""
    own = next(iter(progress.metrics.values()))
    if timeline.clock == "steps" and progress.clock != "steps":
        steps = _steps(progress.metrics)
        if steps is None or not (rising := (np.diff(steps.values) > 0)).any():
            return {}
        speeds = np.diff(steps.values) / np.diff(steps.times_s)
        return {"steps_per_second": Series(np.maximum.accumulate(steps.values[1:])[rising], speeds[rising])}
    if "steps" in (timeline.clock, progress.clock):
        return progress.metrics if timeline.clock == progress.clock else {}
    start_s, end_s = memory.times_s[[0, -1]].tolist()
    to_unix_s, ended_s = _unix_shift_s(timeline.clock, start_s), progress.written_at or 0
    if "elapsed" not in (timeline.clock, progress.clock):
        shift_s = _unix_shift_s(progress.clock, own.times_s[0]) - to_unix_s
    elif progress.clock == "elapsed" and start_s < ended_s - to_unix_s < end_s + _LATE_S:
        shift_s = ended_s - to_unix_s - own.times_s[-1]
    else:
        first_s, length_s = own.times_s[0], max(own.span_s, memory.span_s)
        # Elapsed time counts from 0, and a time of day from the first reading.
        is_from_zero = progress.clock == "elapsed" and first_s < length_s
        shift_s = start_s * (timeline.clock != "elapsed" or start_s > length_s) - first_s * (not is_from_zero)
        notes.append("The two logs share no clock, so they are taken to have started together.")
    return {name: series._replace(times_s=series.times_s + shift_s) for name, series in progress.metrics.items()}


def _within(series: Series | None, memory: Series) -> Series | None:
    """Return the readings at the times of the memory's, or None if that leaves fewer than three."""
    start, end = np.searchsorted(series.times_s if series else [], memory.times_s[[0, -1]] + [-1e-6, 1e-6]).tolist()
    return series.between(start, end) if series and end - start > 2 else None


def _means(series: Series, edges: Floats) -> Floats:
    """Return the mean over time of a series between each two edges."""
    times = np.union1d(series.times_s, edges)
    values = np.interp(times, series.times_s, series.values)
    area = np.append(0, np.cumsum(np.diff(times) * (values[1:] + values[:-1]) / 2))
    return np.asarray(np.diff(np.interp(edges, times, area)) / np.diff(edges))


def _without_captures(steps: Series, events: list[Event]) -> Series:
    """Replace the steps of each interval that a snapshot held up by those of the pace around it."""
    times, paused_s = steps.times_s, np.zeros(len(steps.times_s))
    for event in (event for event in events if event.kind == PAUSED):
        length_s = float(event.detail.replace(",", "."))
        paused_s += np.clip(times - (event.time_s - length_s), 0, length_s)
    is_clear = np.diff(paused_s) < _HELD_UP * np.diff(times)
    if is_clear.all() or is_clear.sum() < 2:
        return steps
    rates = np.interp(times[1:], times[1:][is_clear], (np.diff(steps.values) / np.diff(times))[is_clear])
    return Series(times, np.append(0, np.cumsum(rates * np.diff(times))))


def _rates(total: Series, edges: Floats) -> Floats:
    """Return how fast a running total rose between each two edges. A fall is a restart, at the rate around it."""
    rates = np.diff(total.values) / np.diff(total.times_s)
    if not (is_known := rates >= 0).any():
        return np.zeros(len(edges) - 1)
    rates = np.interp(total.times_s[1:], total.times_s[1:][is_known], rates[is_known])
    gained = np.append(0, np.cumsum(rates * np.diff(total.times_s)))
    # Outside its readings the nearest rate goes on.
    inner = np.interp(edges, total.times_s, gained)
    outer = np.minimum(edges - total.times_s[0], 0) * rates[0] + np.maximum(edges - total.times_s[-1], 0) * rates[-1]
    return np.asarray(np.diff(inner + outer) / np.diff(edges))


def _steps(metrics: dict[str, Series]) -> Series | None:
    """Return the first reading of each step, since a trainer logs several figures under one.

    Epochs stand in where there is neither a step nor a speed.
    """
    if not (steps := metrics.get("steps") or ("steps_per_second" not in metrics and metrics.get("epochs"))):
        return None
    is_new = np.append(True, np.diff(steps.values) != 0)
    return Series(steps.times_s[is_new], steps.values[is_new])


def _collector_shares(metrics: dict[str, Series], edges: Floats, is_by_step: bool) -> Floats | None:
    if percent := metrics.get("collector_percent"):
        return _means(percent, edges) / 100
    spent = metrics.get("collector_s")
    if spent is None or len(spent.values) < 3 or is_by_step:
        return None
    is_running_total = (np.diff(spent.values) >= 0).all() and spent.values[-1] > spent.values[0]
    return _rates(spent if is_running_total else spent._replace(values=spent.values.cumsum()), edges)


def _correlation(first: Floats, second: Floats) -> float:
    first, second = first - first.mean(), second - second.mean()
    spread = float(np.sqrt((first @ first) * (second @ second)))
    return float(first @ second) / spread if spread > 1e-12 * len(first) else 0


def _ends(values: Floats) -> tuple[float, float]:
    """Return the usual value in the first and in the last quarter."""
    quarter = max(len(values) // 4, 1)
    return float(np.median(values[:quarter])), float(np.median(values[-quarter:]))


def _trend(speed: Series) -> Literal["slower", "faster", "steady", "unknown"]:
    first, last = _ends(speed.values)
    if len(speed.values) < _FEWEST_WINDOWS:
        return "unknown"
    if abs(last - first) < _LEAST_CHANGE * first:
        return "steady"
    quarter = max(len(speed.values) // 4, 1)
    early, late = speed.values[:quarter], speed.values[-quarter:]
    is_apart = quarter > 3 and (late.max() < early.min() or late.min() > early.max())
    line = fit_line(speed.times_s, speed.values)
    is_sure = is_apart or np.sign(last - first) * line.rate > line.error(_SURE)
    return "unknown" if not is_sure else "slower" if last < first else "faster"


def _is_running_mean(speed: Series, steps: Series) -> bool:
    """Return whether a logged speed is all steps over all time so far, as that of Stable-Baselines3 and CleanRL is."""
    start_s = speed.times_s - np.interp(speed.times_s, steps.times_s, steps.values) / np.maximum(speed.values, 1e-9)
    return bool(np.ptp(start_s) < 1 + speed.span_s / 20)  # such logs round to whole seconds


def _fit(values: Floats, speeds: Floats) -> float:
    """Correlate a figure with the time for a step, or with the loss of speed if that fits better."""
    cost = np.median(speeds) / np.maximum(speeds, 1e-3 * speeds.max())
    return max(_correlation(values, cost), -_correlation(values, speeds / speeds.max()), key=abs)


def _moves_with(figures: dict[str, Floats], speeds: Floats) -> tuple[list[str], int | None]:
    """Return the figures that move with a slowdown, the closest first, and the window in which it came at once."""
    fits = {name: _fit(values, speeds) for name, values in figures.items() if np.diff(_ends(values))[0] >= _LEAST_RISE}
    windows = np.arange(len(speeds))
    sudden, at = max((_fit(np.where(windows >= at, 1.0, 0.0), speeds), at) for at in range(1, len(speeds)))
    best = max([sudden, *fits.values()])
    close = [name for name, r in fits.items() if r >= _CORRELATED and 1 - r**2 <= 2 * (1 - best**2) + _SLACK]
    return sorted(close, key=lambda name: -fits[name]), at if sudden == best >= _SUDDEN else None


def _bytes_per_step(fit: TrendFit, edges: Floats, speeds: Floats) -> float:
    """Return the growth for each step between the edges, which leaves out start-up and shutdown."""
    first, last = np.searchsorted(fit.series.times_s, edges[[0, -1]] + [-1e-6, 1e-6]).tolist()
    if _FEWEST_WINDOWS <= last - first < len(fit.series.values) - 2:
        fit = judge_metric(Track("", {"memory": fit.series.between(first, last)}), "memory") or fit
    if fit.state == "levelled" and abs(fit.rate) <= (fit.error or 0):
        return 0  # the figure is shown without its error, so noise would pass for growth
    line = fit_line(*fit.series[:2]) if fit.state == "undecided" else fit.line  # whose rate is of a doubtful end
    is_lately = edges[1:] > min(line.since, edges[-2])  # the part of the run that gave the rate
    pace = float(np.average(speeds[is_lately], weights=np.diff(edges)[is_lately]))
    return line.rate / pace if pace else 0


def slowdown_of(timeline: Timeline, track: Track, fit: TrendFit, progress: Progress | None = None) -> Slowdown | None:
    """Compare the memory in `fit` with a trainer's progress, or else with the track's own steps or speed.

    Return None if there is none, or too little at the times of the memory's readings.
    """
    memory, metrics, notes, is_by_step = fit.series, track.metrics, list[str](), timeline.clock == "steps"
    if progress:
        metrics = {name: series for name, series in metrics.items() if name not in (*AXES, "steps_per_second")}
        metrics |= _aligned(progress, timeline, memory, notes)
    steps = None if is_by_step else _within(_steps(metrics), memory)
    logged = _within(metrics.get("steps_per_second"), memory)
    logged = None if logged and steps and _is_running_mean(logged, steps) else logged
    if (known := logged or (steps and _without_captures(steps, timeline.events))) is None:
        return None
    picks = np.linspace(0, len(known.values) - 1, min(_MOST_WINDOWS + 1, len(known.values))).round().astype(int)
    edges = np.unique(known.times_s[picks])
    if len(edges) < 3:
        return None
    speed = Series((edges[1:] + edges[:-1]) / 2, _means(logged, edges) if logged else _rates(known, edges))
    first, last = _ends(speed.values)
    if speed.values.min() < 0 or not first:
        return None

    level, trend = max(float(np.median(memory.values)), 1), _trend(speed)
    figures = {"memory": _means(memory, edges) / level}
    if (shares := _collector_shares(metrics, edges, is_by_step)) is not None:
        figures["collector"] = shares
    if swap := metrics.get("swap_bytes"):
        figures["swap"] = _means(swap, edges) / level
    moves_with, at = _moves_with(figures, speed.values) if trend == "slower" else ([], None)
    if at is not None:
        when = f"{edges[at]:,.0f} {timeline.step}s" if is_by_step else duration(edges[at] - memory.times_s[0])
        notes.append(f"The speed fell all at once, after {when}.")
    if not is_by_step and (idle_s := memory.times_s[-1] - edges[-1]) > max(memory.span_s / 4, 2 * np.diff(edges).max()):
        notes.append(f"The speed leaves out the last {duration(idle_s)}, in which no progress was logged.")
    if "collector" in moves_with:
        notes.append(
            "The collector's share of the time went from {:.0%} to {:.0%}.".format(*_ends(figures["collector"]))
        )
    if "swap" in moves_with:
        notes.append("What is swapped out went from {} to {}.".format(*map(size, _ends(figures["swap"] * level))))
    per_step = fit.rate if is_by_step else _bytes_per_step(fit, edges, _rates(steps, edges) if steps else speed.values)
    return Slowdown(
        source=(progress or timeline).source,
        step=(progress or timeline).step,
        bytes_per_step=round(per_step, 3),
        first_steps_per_second=float(f"{first:.4g}"),
        last_steps_per_second=float(f"{last:.4g}"),
        trend=trend,
        moves_with=moves_with,
        correlations={
            name: round(_fit(figures[name], speed.values), 2) if name in figures else None for name in _FIGURES
        },
        notes=notes,
        speed=speed,
        memory=memory,
        _is_by_step=is_by_step,
    )
