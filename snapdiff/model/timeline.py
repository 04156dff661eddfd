"""Readings over time, and what is concluded from them. Field names of results are the keys of the JSON output."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np

from snapdiff.model.arrays import Floats
from snapdiff.model.line import Line
from snapdiff.model.serialize import PRIVATE
from snapdiff.model.verdicts import Trend, Verdict

State = Literal["levelled", "undecided", "growing"]
STATES: tuple[State, ...] = get_args(State)  # from the least alarming to the most
_Growing = Literal["rising", "rising-sawtooth", "restarts"]
_Levelled = Literal["sawtooth", "warm-up", "step", "level", "falling"]
_Undecided = Literal["two-readings", "slowing", "jump", "noisy", "one-fall", "tall-sawtooth"]
Shape = Literal[_Growing, _Levelled, _Undecided]
# What a timeline's times count from: 1970 in UTC, 1970 in an unknown zone, or any start. Or they are steps of work.
Clock = Literal["unix", "local", "elapsed", "steps"]


class Series(NamedTuple):
    """The known readings of one metric, in time order."""

    times_s: Floats
    values: Floats
    resolution: float = 0  # the step to which the values were rounded

    @classmethod
    def of(cls, readings: Iterable[tuple[float, float]]) -> Series:
        """Return the series of (time, value) pairs, with the highest value for a time that has several."""
        times, values = np.array(sorted(readings), np.float64).reshape(-1, 2).T
        is_last = np.diff(times, append=np.inf) > 0
        return cls(times[is_last], values[is_last])

    @property
    def span_s(self) -> float:
        return float(self.times_s[-1] - self.times_s[0])

    def between(self, start: int, end: int | None) -> Series:
        return self._replace(times_s=self.times_s[start:end], values=self.values[start:end])


class Event(NamedTuple):
    time_s: float
    pid: int | None
    kind: str
    detail: str


@dataclass(frozen=True)
class Track:
    """The metrics of one process, or of all together, by the names in `storage.timeline.METRICS`."""

    name: str
    metrics: dict[str, Series]
    pid: int | None = None
    parent: int | None = None
    reason: str | None = None  # why a column of a log is judged

    def last(self, metric: str) -> float | None:
        return float(self.metrics[metric].values[-1]) if metric in self.metrics else None


@dataclass(frozen=True)
class Timeline:
    source: str
    totals: list[Track]  # one; or in a log, one for each column or GPU, the likeliest to matter first
    processes: list[Track] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    limit_kind: str = "machine"
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    clock: Clock = "unix"
    step: str = "step"  # what a log calls its unit of work, such as "epoch"


@dataclass(frozen=True)
class Progress:
    """How far a trainer has come over time. `metrics` has "steps", "steps_per_second" or both."""

    source: str
    metrics: dict[str, Series]
    clock: Clock
    step: str = "step"
    written_at: float | None = None  # the Unix time of the file's last change


@dataclass(frozen=True)
class TrendFit:
    """The shape and rate of one series. The rate is that of its floor, after any warm-up."""

    series: Series
    shape: Shape
    trend: Trend
    line: Line

    @property
    def state(self) -> State:
        is_growing, is_levelled = (self.shape in get_args(shapes) for shapes in (_Growing, _Levelled))
        return "growing" if is_growing else "levelled" if is_levelled else "undecided"

    @property
    def rate(self) -> float:
        return self.line.rate

    @property
    def error(self) -> float | None:
        """Half the 95% interval of the rate, or None for two readings that were not rounded."""
        rounding = self.series.resolution / self.series.span_s
        return max(self.line.error(0.95), rounding) if self.line.readings > 2 else rounding or None


@dataclass(frozen=True)
class ProcessTrend:
    """One process of a timeline, or one column of a log."""

    name: str
    pid: int | None
    trend: Trend
    bytes_per_second: float | None
    memory_bytes: int
    resident_bytes: int | None
    private_bytes: int | None
    cpu_percent: float | None
    threads: int | None
    handles: int | None
    gpu_bytes: int | None
    bytes_per_step: float | None = None  # in place of the rate by time, in a log that has only steps


@dataclass(frozen=True)
class GpuUse:
    used_bytes: int | None
    total_bytes: int | None
    load_percent: float | None
    trend: Trend | None
    bytes_per_second: float | None


@dataclass(frozen=True)
class Slowdown:
    """How the speed of the work has changed, and what moves with it. A correlation shows no cause."""

    source: str
    step: str
    bytes_per_step: float
    first_steps_per_second: float
    last_steps_per_second: float
    trend: Literal["slower", "faster", "steady", "unknown"]
    moves_with: list[str]
    correlations: dict[str, float | None]  # of "memory", "collector" and "swap" with the time that a step takes
    notes: list[str]
    speed: Series = field(repr=False, compare=False, metadata=PRIVATE)
    memory: Series = field(repr=False, compare=False, metadata=PRIVATE)
    _is_by_step: bool = field(default=False, repr=False, compare=False, metadata=PRIVATE)  # the times of both are steps


@dataclass(frozen=True)
class Forecast:
    """Whether memory grows, how fast, and when it will run out."""

    source: str
    subject: str
    verdict: Verdict
    trend: Trend
    shape: Shape
    bytes_per_second: float | None  # this, and all else in seconds, is unknown in a log that has only steps
    bytes_per_second_error: float | None
    is_provisional: bool
    samples: int
    elapsed_s: float | None
    first_bytes: int
    last_bytes: int
    peak_bytes: int
    limit_bytes: int | None
    limit_kind: str | None
    seconds_until_limit: float | None
    cause: str | None
    processes: list[ProcessTrend]
    gpu: GpuUse | None
    notes: list[str]
    warnings: list[str]
    reason: str | None  # why this column of a log was judged
    step: str | None
    bytes_per_step: float | None
    steps_until_limit: float | None
    slowdown: Slowdown | None
    fit: TrendFit = field(repr=False, compare=False, metadata=PRIVATE)
    _is_of_whole_gpu: bool = field(default=False, repr=False, compare=False, metadata=PRIVATE)
