"""Finds native growth: what the process's own statistics show and no object explains."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.explain.diagnosis import Runtime
from snapdiff.analysis.explain.severity import severity_of
from snapdiff.analysis.process_memory.gpu_driver import driver_records_bytes, without_gpu_start_up
from snapdiff.analysis.process_memory.native_sites import native_sites
from snapdiff.analysis.process_memory.wrappers import apart_from_wrappers, is_of_wrappers
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.history import HeapTotals, filled_bytes, metric
from snapdiff.analysis.series.working_set import PASSING_BYTES, LineMemory, bytes_at, is_even, is_uneven
from snapdiff.analysis.trend.snapshots import Thresholds, per_interval
from snapdiff.model.arrays import Ints
from snapdiff.model.stacks import site_key, site_of
from snapdiff.model.timeline import TrendFit
from snapdiff.model.units import size
from snapdiff.storage.schema import SiteTotal

# Thresholds per interval, as multiples of that for objects. The allocator's totals are exact; the system's move in
# arenas of a megabyte, and with whatever a capture in the same process left behind.
_ALLOCATOR_FLOOR = 8
_SYSTEM_FLOOR = 128
# How far the sizes of objects and of the tracer's tables may be from what they really take.
_ERROR_PER_OBJECT_BYTES = 48
_ERROR_OF_SIZES = 0.15
_ERROR_OF_TRACER = 0.5
_THREAD_CACHE_BYTES = 240_000  # malloc counts so many free bytes as in use, and walks in the process fill that cache
_MOST_SWINGING_SITES = 5
_NATIVE_PER_IMPORTED_BYTE = 4  # a library's code and tables come along with its objects
_FAR_BEYOND_RESIDENT = 4  # an ordinary buffer, such as a compressor's, starts partly unwritten and fills with use
_UNTOUCHED = (
    "Another {} per interval is allocated and not written to. That takes no RAM yet, but counts against a limit on "
    "address space, and on Windows against the page file."
)


class UnattributedGrowth(NamedTuple):
    series: Ints  # from 0 at the first snapshot
    fit: TrendFit
    stands_alone: bool  # too large to be an error of measurement, and so a finding if no leak accounts for it
    is_malloc: bool
    sites: list[SiteTotal]
    is_floor: bool = False  # the series is the least that its one line had in each interval
    is_of_wrappers: bool = False  # the structs behind new tensors and the like account for it
    is_near_error: bool = False  # it is beyond the error of measurement only in total, and so is not sure
    is_in_flight: bool = False  # calls under way have it, so it is no growth and only belongs in the balance
    was_freed: bool | None = None  # by the time that Python had shut down, if that is known
    untouched_bytes: int = 0  # per interval, that malloc hands out besides, and that nothing writes to

    def untouched_detail(self, share: Ints) -> list[str]:
        """Return the note on the unwritten memory that goes with this share of the series."""
        untouched = self.untouched_bytes * int(share[-1]) // max(int(self.series[-1]), 1)
        return [_UNTOUCHED.format(size(untouched))] if untouched else []


def _or_zero(heaps: list[HeapTotals], name: str) -> Ints:
    values = metric(heaps, name)
    return np.zeros(len(heaps), np.int64) if values is None else values


def find_unattributed(
    growth: Growth, thresholds: Thresholds, runtime: Runtime, with_lost: bool
) -> UnattributedGrowth | None:
    """Return the native growth, or None.

    The bytes of lost objects are estimates. They explain growth only `with_lost`: when they are themselves a finding.
    """
    heaps, imported_bytes = growth.heaps, growth.series(growth.bytes, np.flatnonzero(growth.is_newly_imported))
    imported = _NATIVE_PER_IMPORTED_BYTE * (imported_bytes - imported_bytes[0])
    lost = np.array([heap.lost_bytes for heap in heaps])
    objects, tracer = (
        np.array([heap.bytes for heap in heaps]) - lost * (not with_lost),
        _or_zero(heaps, "profiler_bytes"),
    )
    counts = np.array([heap.objects for heap in heaps])
    error = with_lost * _ERROR_OF_SIZES * abs(per_interval(lost)) + sum(
        share * abs(per_interval(values))
        for share, values in ((_ERROR_PER_OBJECT_BYTES, counts), (_ERROR_OF_SIZES, objects), (_ERROR_OF_TRACER, tracer))
    )
    if any(heap.about.is_window for heap in heaps):  # each window's tables have another size
        error += _ERROR_OF_TRACER * np.ptp(tracer) / (len(heaps) - 1)
    allocated = metric(heaps, "allocated_bytes")
    # Without the allocator's totals, as on Windows, later walks take about as much again before their blocks fit.
    left_by_walks = _or_zero(heaps, "capture_bytes").max()
    error += (left_by_walks if allocated is None else min(left_by_walks, _THREAD_CACHE_BYTES)) / (len(heaps) - 1)
    drift = runtime.least_native_share * (heaps[0].about.metrics.resident_bytes or 0)
    candidates = []
    if allocated is not None:
        candidates.append((allocated - imported - objects - tracer, _ALLOCATOR_FLOOR, 1))
    if (resident := metric(heaps, "resident_bytes")) is not None:
        # Memory that was asked for long ago and is only now touched raises the one total, and a mere reservation
        # the other. A leak raises both.
        committed = None if runtime.commits_address_space else metric(heaps, "committed_bytes")
        if fills_old_mappings(heaps, runtime):  # so much of that may be the allocators' own reserve
            error += _or_zero(heaps, "free_bytes")[0] / (len(heaps) - 1)
        own = _or_zero(heaps, "sampler_bytes")
        in_files = _or_zero(heaps, "file_bytes")  # the system may drop such pages, which would hide as much growth
        touched = resident - filled_bytes(heaps) + (in_files[0] - in_files).clip(0)
        both = [values - values[0] - (own - own[0]) for values in (touched, committed) if values is not None]
        taken = min(both, key=lambda values: values[-1]) - imported
        # Memory that was once used stays with the process, so what counts is the most that was needed so far.
        kept = _or_zero(heaps, "capture_bytes" if metric(heaps, "free_bytes") is None else "free_bytes")
        taken -= np.maximum.accumulate(objects + tracer + kept)
        candidates.append((taken, _SYSTEM_FLOOR, _SYSTEM_FLOOR // 8))

    found, in_flight = [], None
    for with_table, alone_floor, least_floor in candidates:
        series = _without_interned_table(with_table, _or_zero(heaps, "interned_bytes"))
        fit = growth.trends.fit(series, least_floor * thresholds.bytes)
        series = without_gpu_start_up(growth, series)  # after the fit, or one interval would pass for a steady rise
        if (rate := min(per_interval(series), growth.trends.rise(series, least_floor * thresholds.bytes))) > 0:
            chance = drift / (len(heaps) - 1) if fit.state == "growing" else drift
            allowed = error + chance + driver_records_bytes(growth, series)
            stands_alone = bool(rate >= alone_floor * thresholds.bytes + allowed)
            stands_alone &= not (growth.trends.is_by_timer and len(heaps) == 2 and rate < PASSING_BYTES)
            is_malloc, sites = alone_floor == _ALLOCATOR_FLOOR, native_sites(growth, per_interval(series))
            if _is_in_flight(growth, series, sites):
                in_flight = in_flight or UnattributedGrowth(
                    series - series[0], fit, False, is_malloc, sites, is_in_flight=True
                )
                continue
            # The arenas in the system's total are an error of the whole rise, not of each interval. What the sampler
            # has seen a line map is no arena.
            is_mapped = fit.state == "growing" and 2 * sum(total.size_bytes for total in sites) >= rate
            is_near_error = not (is_malloc or drift or stands_alone) and (is_mapped or _is_steady(growth, series))
            is_near_error &= severity_of(per_interval(series), growth) == "high"
            in_all = (least_floor if is_mapped else alone_floor) * thresholds.bytes
            stands_alone |= is_near_error and (rate - allowed) * (len(heaps) - 1) >= in_all
            if series[-1] < series[0] and fit.state == "growing" and not sites:  # it has only won back a part
                fit = replace(fit, shape="one-fall", trend="unknown")
            apart = apart_from_wrappers(growth, sites)
            are_structs = is_of_wrappers(growth, series, apart, _ALLOCATOR_FLOOR * thresholds.bytes)
            sites = sites if are_structs else apart or sites
            stands_alone &= not are_structs
            gained = UnattributedGrowth(series - series[0], fit, bool(stands_alone), is_malloc, sites)
            found.append(gained._replace(is_of_wrappers=are_structs, is_near_error=is_near_error))
    if len(found) == 2 and found[1].stands_alone:
        bypasses_malloc = found[1].series[-1] > 2 * found[0].series[-1]
        # A vector doubles now and then, which looks like a pause to malloc, while its pages fill steadily.
        is_steadier = found[1].fit.state == "growing" != found[0].fit.state
        if bypasses_malloc or is_steadier:
            return found[1]
    usual = found[0] if found and (found[0].is_malloc or found[0].stands_alone or allocated is None) else None
    return usual if usual and usual.stands_alone else _beneath_swings(growth, usual) or usual or in_flight


def without_untouched(growth: Growth, gained: UnattributedGrowth) -> UnattributedGrowth:
    """Scale down a gain of malloc's that the process has no room for, as with the arena in each of MuJoCo's MjData."""
    heaps, resident = growth.heaps, metric(growth.heaps, "resident_bytes")
    if resident is None or not gained.is_malloc:
        return gained
    touched = int(resident[-1] - resident[0]) - max(heaps[-1].bytes - heaps[0].bytes, 0)
    reused = min(_or_zero(heaps, "free_bytes")[0], resident[0])
    if touched <= 0 or gained.series[-1] <= _FAR_BEYOND_RESIDENT * (resident[-1] - resident[0] + reused):
        return gained
    series = (gained.series * (touched / gained.series[-1])).astype(np.int64)
    return gained._replace(series=series, untouched_bytes=round(per_interval(gained.series - series)))


def _is_steady(growth: Growth, series: Ints) -> bool:
    is_steady = is_even(np.diff(series)) if not growth.trends.is_by_timer else not is_uneven(growth, series)
    return len(series) > 3 and is_steady


def _without_interned_table(series: Ints, table: Ints) -> Ints:
    """Take out the steps by which Python's table of interned strings grew.

    When first seen, it has either doubled or been rebuilt at its old size, so only a step that shows is taken out.
    """
    steps = table[1:] - np.where(table[:-1] > 0, table[:-1], table[1:] // 2)
    return np.asarray(series - np.append(0, np.minimum(steps, np.diff(series)).clip(0).cumsum()))


def _is_in_flight(growth: Growth, series: Ints, sites: list[SiteTotal]) -> bool:
    """Whether calls under way explain the rise. The floors say nothing of memory that the sampler does not see."""
    lines = {site_key(site_of(total.stack)) for total in sites}
    is_seen = 2 * bytes_at(growth.heaps[-1].about.native_sites, lines) >= series[-1] - series.min()
    memory = LineMemory(growth, lines)
    return bool(is_seen) and (memory.is_copy(series) or (is_uneven(growth, series) and memory.explains(series)))


def _beneath_swings(growth: Growth, usual: UnattributedGrowth | None) -> UnattributedGrowth | None:
    """Return the rising floor of a line whose native memory swings too widely for the snapshots to show it."""
    sites = list(growth.heaps[-1].about.native_sites[:_MOST_SWINGING_SITES])
    for total in apart_from_wrappers(growth, sites) if usual and usual.is_of_wrappers else sites:
        lines = LineMemory(growth, {site_key(site_of(total.stack))})
        if 0 < lines.hidden_rise() <= 2 * total.size_bytes:
            series = np.append(0, lines.floors - lines.floors[0])
            fit = replace(growth.trends.fit(series, 1), shape="noisy", trend="unknown")
            return UnattributedGrowth(series, fit, True, True, [total], is_floor=True)
    return None


def fills_old_mappings(heaps: list[HeapTotals], runtime: Runtime) -> bool:
    """Whether most of the new resident memory lies in address space that was mapped at the first snapshot already."""
    resident, mapped = metric(heaps, "resident_bytes"), metric(heaps, "committed_bytes")
    if not runtime.commits_address_space or resident is None or mapped is None:
        return False
    return bool(2 * (mapped[-1] - mapped[0]) < resident[-1] - resident[0])
