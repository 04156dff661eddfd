"""Finds churn: memory that is allocated and dropped on every step. It costs time and can look like a leak."""

from __future__ import annotations

from collections import Counter

import numpy as np

from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.history import metric
from snapdiff.model.notes import ReportNote, note
from snapdiff.model.report import Churn
from snapdiff.model.stacks import site_key, site_of, site_text
from snapdiff.model.units import size
from snapdiff.storage.schema import Frame, Root

_LEAST_DROPPED_BYTES_PER_S = 5_000_000
_LEAST_COLLECTED_PER_INTERVAL, _LEAST_COLLECTED_PER_S = 5000, 1000
_LEAST_COLLECTOR_SHARE = 0.05
_MINOR_SHARE = 0.05


def find_churn(growth: Growth) -> Churn | None:
    heaps, elapsed_s = growth.heaps, growth.elapsed_s
    if not elapsed_s or elapsed_s < 0:
        return None
    # The lower quartile, since a single peak may span two intervals.
    dropped = sorted(heap.about.dropped_bytes_per_s or 0 for heap in heaps[1:])[(len(heaps) - 1) // 4]
    collected, clock = metric(heaps, "collected_objects"), metric(heaps, "collector_ns")
    usual = 0 if collected is None else float(np.median(np.diff(collected)))
    collected_per_s = usual * (len(heaps) - 1) / elapsed_s
    share = None if clock is None else float(clock[-1] - clock[0]) / 1e9 / elapsed_s
    share = share if share is not None and 0 <= share <= 1 else None
    makes_garbage = usual >= _LEAST_COLLECTED_PER_INTERVAL and collected_per_s >= _LEAST_COLLECTED_PER_S
    if dropped < _LEAST_DROPPED_BYTES_PER_S and not makes_garbage and (share or 0) < _LEAST_COLLECTOR_SHARE:
        return None
    return Churn(int(dropped) or None, int(collected_per_s), share and round(share, 4), _sites(growth))


def churn_note(churn: Churn) -> ReportNote:
    facts = []
    # Beside a reason for the note, a trifling figure would only mislead.
    has_cycles = (churn.collected_objects_per_second or 0) >= _LEAST_COLLECTED_PER_S
    is_collector_busy = (churn.collector_share or 0) >= _LEAST_COLLECTOR_SHARE
    if (churn.dropped_bytes_per_second or 0) >= _LEAST_DROPPED_BYTES_PER_S:
        facts.append(f"about {size(churn.dropped_bytes_per_second or 0)} a second is allocated and dropped again")
    if has_cycles:
        facts.append(f"{churn.collected_objects_per_second:,} objects a second die in reference cycles")
    if churn.collector_share is not None:
        facts.append(f"the garbage collector takes {churn.collector_share:.1%} of the time")
    where = f" Most comes from {', '.join(churn.sites)}." if churn.sites else ""
    remedy = "reuse objects and break the cycles" if has_cycles else "reuse buffers and objects"
    remedy += ", or call gc.freeze() after start-up" * is_collector_busy
    return note(
        "churn", f"The program has churn, not a leak: {'; '.join(facts)}.{where} If that costs too much time, {remedy}."
    )


def _sites(growth: Growth) -> list[str]:
    """Return the lines that made most of what was dropped, or waits for the collector."""
    totals: Counter[Frame] = Counter()
    for heap in growth.heaps[1:]:
        for total in heap.about.churn_sites:
            totals[site_key(site_of(total.stack))] += total.size_bytes
    for change in filter(None, [growth.sampled_sites if growth.has_sampled_sites else growth.by_site]):
        garbage = change.where(growth.kinds[change.nodes] == Root.GARBAGE)
        for key, size_bytes in zip(garbage.keys, garbage.bytes_before + garbage.bytes_after, strict=True):
            totals[growth.sites[key]] += int(size_bytes)
    # In older files a site of churn has no function's name, and a snapshot knows those of the lines that it has.
    named = {Frame(site.file, site.line): site for site in sorted(growth.sites, key=lambda site: len(site.function))}
    merged: Counter[Frame] = Counter()
    for site, size_bytes in totals.items():
        merged[named.get(site, site)] += size_bytes
    return [
        site_text(site) for site, size_bytes in merged.most_common(3) if size_bytes >= _MINOR_SHARE * merged.total()
    ]
