"""Splits the growth of the process into its parts, and explains it where it is no leak."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.explain.recognisers import runtime_of
from snapdiff.analysis.process_memory.gpu_driver import without_gpu_start_up
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.history import delta_of_tables, is_in_process, metric, slack_of
from snapdiff.analysis.trend.snapshots import per_interval
from snapdiff.model.arrays import Ints
from snapdiff.model.notes import ReportNote, note
from snapdiff.model.report import Balance, Finding, Noise
from snapdiff.model.units import size

_WORTH_EXPLAINING_BYTES = 1 << 20


def _delta(growth: Growth, name: str) -> int | None:
    values = metric(growth.heaps, name)
    return None if values is None else int(values[-1] - values[0])


def balance(growth: Growth, leaking_nodes: Ints, native_bytes: int, exempt_bytes: int, noise: list[Noise]) -> Balance:
    """Return the growth of the process as findings, other objects, noise, allocator slack and the rest.

    Of the native memory, `native_bytes` belong to the findings, and `exempt_bytes` to the other objects.
    """
    groups = growth.by_type
    in_process = is_in_process(growth.types, growth.snapshot.about)[groups.keys]
    leaked = int(groups.bytes_delta[in_process & np.isin(groups.nodes, leaking_nodes)].sum())
    set_aside = sum(entry.bytes_delta for entry in noise)
    other = growth.heaps[-1].bytes - growth.heaps[0].bytes - leaked - set_aside + delta_of_tables(growth.heaps)
    other += exempt_bytes
    process, free = _delta(growth, "resident_bytes"), slack_of(growth.heaps)
    slack = None if free is None else int(free[-1] - free[0])
    unexplained = None if process is None else process - leaked - native_bytes - other - set_aside - (slack or 0)
    return Balance(process, leaked + native_bytes, other, set_aside, slack, unexplained)


def _address_space_note(growth: Growth) -> ReportNote | None:
    mapped = metric(growth.heaps, "committed_bytes")
    if mapped is None or not runtime_of(growth.snapshot.about).commits_address_space:
        return None
    if not growth.trends.rise(mapped, _WORTH_EXPLAINING_BYTES):
        return None
    return note(
        "address-space",
        f"The process maps {size(per_interval(mapped))} more per interval, but its resident memory does not grow. That "
        "is harmless, unless the machine is short of memory and is swapping it out.",
    )


def explain_process_growth(growth: Growth, parts: Balance, bounded: list[Finding]) -> ReportNote | None:
    """Return a note on why the process keeps growing, if it does, so that it never gets a bare "no leak"."""
    resident = metric(growth.heaps, "resident_bytes")
    if resident is None or not growth.trends.rise(without_gpu_start_up(growth, resident), _WORTH_EXPLAINING_BYTES):
        return _address_space_note(growth)
    committed, own = _delta(growth, "committed_bytes"), _delta(growth, "capture_bytes") or 0
    # What a walk has freed counts as slack where the allocator reports its totals, and is unexplained elsewhere.
    slack, unexplained = (parts.allocator_slack or 0) - own, parts.unexplained or 0
    if parts.allocator_slack is None:
        slack, unexplained = 0, unexplained - own
    filling_bytes = sum(finding._gained_bytes for finding in bounded if finding.kind == "paging-in")
    if any(finding.kind == "file-pages" and 2 * finding._gained_bytes > unexplained for finding in bounded):
        unseen = "pages of mapped files, listed below."
    elif committed is not None and (parts.process_delta or 0) - committed > unexplained / 2:
        unseen = "memory reserved earlier, such as a preallocated buffer, is being filled. That ends when it is full."
    else:
        unseen = "something outside the heap grows, too little or too unevenly to call. Take more snapshots."
    objects = (
        "objects that are bounded, listed below." if bounded else "many small changes. Take snapshots further apart."
    )
    is_listed = any(finding.kind == "fragmentation" for finding in bounded)
    slack_advice = runtime_of(growth.snapshot.about).slack_advice
    causes = [
        (parts.other_objects - filling_bytes, objects),
        (filling_bytes, "a preallocated buffer that is still filling, listed below."),
        (parts.noise, "what a profiler or another tool holds. --keep-noise shows it."),
        (own, "the working memory of snapdiff's own capture, which later captures use again."),
        (slack, f"freed memory that the allocator keeps for reuse. {'' if is_listed else slack_advice}".strip()),
        (unexplained, unseen),
    ]
    rate = size(per_interval(resident))
    return note(
        "process-growth", f"The process still grows by {rate} per interval. The likeliest cause: {max(causes)[1]}"
    )
