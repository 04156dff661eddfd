"""Writes a report's notes and warnings: what the snapshots lack, and what they cannot settle."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from snapdiff.analysis.explain.doubts import TWO_SNAPSHOTS
from snapdiff.analysis.explain.recognisers import runtime_of
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.trend.snapshots import SnapshotTrends
from snapdiff.model.notes import ReportNote, note
from snapdiff.model.units import size
from snapdiff.model.verdicts import Verdict
from snapdiff.storage.schema import Note, Root

_WORTH_A_NOTE_BYTES = 100_000
_MOST_AFTER_THE_WORK = 2
_MUCH = 0.1  # of the process
_RECORDED_WITHOUT_SITES = "has no allocation sites, so no line is named."


def warnings(growth: Growth) -> list[str]:
    """Return the warnings of the snapshots, each once, however many files it applies to."""
    sources: defaultdict[str, list[str]] = defaultdict(list)
    for heap in growth.heaps:
        for warning in heap.about.warnings:
            sources[warning].append(heap.about.source)
    found = [
        f"{names[0]}{f' (and {len(names) - 1} more)' if len(names) > 1 else ''} {warning}"
        for warning, names in sources.items()
    ]
    if uneven := sorted({part for h in growth.heaps for part in set(h.about.parts) ^ set(growth.snapshot.about.parts)}):
        found.append(
            f"only some of the snapshots have {' and '.join(uneven)}, so the tables show a change that is not one. "
            "Capture them all with the same settings."
        )
    return found


def freed_at_the_end(growth: Growth) -> tuple[int, int] | None:
    """Return the largest node that grew steadily and is empty at the end, and how many snapshots lack it; or None.

    Snapshots that were taken after the work had ended hide a leak.
    """
    for lacking in range(1, min(_MOST_AFTER_THE_WORK, len(growth.heaps) - 3) + 1):
        rows = np.flatnonzero(~growth.counts[:, -lacking:].any(axis=1) & (growth.kinds[growth.changed] <= Root.STACK))
        earlier = SnapshotTrends([heap.about for heap in growth.heaps[:-lacking]])
        rates, are_sure = earlier.rises(growth.bytes[rows, :-lacking], _WORTH_A_NOTE_BYTES)
        if (rates * are_sure).max(initial=0) >= _WORTH_A_NOTE_BYTES:
            return int(growth.changed[rows[(rates * are_sure).argmax()]]), lacking
    return None


def not_understood(growth: Growth) -> ReportNote | None:
    """Return why there can be no verdict, if the last snapshot does not show why most of its objects are alive."""
    snapshot, is_unreached = growth.snapshot, growth.tree.kind_of == Root.GARBAGE
    # A snapshot that records a collector's state may be full of its garbage. Any other was taken after a collection.
    if snapshot.about.metrics.collector_enabled is not None and len(snapshot.roots.objects):
        is_unreached &= np.bincount(snapshot.ref_targets, minlength=len(snapshot)) == 0  # in no cycle
    if 2 * is_unreached.sum() <= len(snapshot):
        return None
    return note(
        "not-understood",
        f"{is_unreached.mean():.0%} of the objects in {snapshot.about.source} cannot be reached from any root, so the "
        "file lacks references or roots that snapdiff needs. The tables still show what grew. Capture it again, or "
        "with another tool.",
    )


def seen_only_at_exit(growth: Growth) -> ReportNote | None:
    """Return why there can be no verdict, if the process grew much and only the snapshot at exit could say why."""
    first, last = (growth.heaps[at].about for at in (0, -1))
    before, after = first.metrics.resident_bytes or 0, last.metrics.resident_bytes or 0
    lacking_bytes = after - before - max(growth.heaps[-1].bytes - growth.heaps[0].bytes, 0)
    if len(growth.heaps) > 2 or last.trigger != "exit" or not lacking_bytes > _MUCH * before > 0:
        return None
    return note(
        "not-understood",
        f"The process grew by {size(after - before)}, but only one snapshot was taken while the program ran. The one "
        "at its exit lacks what its functions held. Run it for longer.",
    )


def caveats(growth: Growth, verdict: Verdict, has_leaking_modules: bool) -> Iterator[ReportNote]:
    """Yield the notes on what limits this verdict."""
    runtime, imported = runtime_of(growth.snapshot.about), growth.is_newly_imported & (not has_leaking_modules)
    first, last = growth.heaps[0].about, growth.heaps[-1].about
    if verdict == "suspect" and len(growth.heaps) == 2:
        yield note("undecided", TWO_SNAPSHOTS + " Run it for longer." * growth.trends.is_by_timer)
    if not growth.is_one_process:
        yield note(
            "input", "These snapshots are of different processes, so a difference between them need not be growth."
        )
    elif first.taken_at and last.taken_at and last.taken_at < first.taken_at:
        yield note(
            "input", f"{last.source} was taken before {first.source}. Name the earlier one first to see what grew."
        )
    wants_sites = verdict != "no-leak" or not (last.every_s or Note.LINE in growth.snapshot.notes)
    if wants_sites and growth.by_site is None and not last.live_sites and runtime.without_sites:
        yield note("format", f"{last.source} {_RECORDED_WITHOUT_SITES if last.every_s else runtime.without_sites}")
    if verdict == "no-leak" and first.gpu and last.gpu:
        reserved = (last.gpu.reserved or 0) - (first.gpu.reserved or 0)
        if reserved > _WORTH_A_NOTE_BYTES:
            yield note(
                "gpu", f"Reserved GPU memory grew by {size(reserved)}. Only what is live can leak; the rest is cache."
            )
    yield from last.report_notes
    if verdict == "no-leak" and (unseen := runtime.blind_spots(growth.snapshot)):
        yield note("format", unseen)
    # While a run goes on, memory that is freed again is only the end of a batch.
    if (not last.follows_events or last.trigger == "exit") and (freed := freed_at_the_end(growth)):
        when = "snapshot. Leave that one" if freed[1] == 1 else "two snapshots. Leave those"
        yield note("input", f"{growth.path(freed[0])} grew steadily, but was gone by the last {when} out to see it.")
    groups = growth.by_type
    if (imported_bytes := int(groups.bytes_delta[imported[groups.nodes]].sum())) > _WORTH_A_NOTE_BYTES:
        yield note("warm-up", f"{size(imported_bytes)} came with newly imported modules, and counts as warm-up.")
