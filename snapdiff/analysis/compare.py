"""Matches the findings of two runs, to say whether a fix worked."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np

from snapdiff.analysis.gate import fails
from snapdiff.analysis.trend.rule import IDLE_SHARE
from snapdiff.analysis.trend.snapshots import Thresholds
from snapdiff.model.comparison import Comparison, Run
from snapdiff.model.notes import NoteKind
from snapdiff.model.report import Finding, Report
from snapdiff.model.units import duration, plural

_SLACK = 0.25  # of an interval, since two runs are never timed alike


def _place(finding: Finding) -> object:
    """Return the key by which a finding is recognised in another run, even if lines of source have moved."""
    if finding.holder or not finding._sites:
        return finding.id
    return finding.kind, tuple(finding.types[:1]), finding._sites[0]._replace(line=0)


def _counterparts(before: list[Finding], after: list[Finding]) -> dict[str, Finding]:
    """Map the id of each later finding to the same finding in the earlier run, where there is one."""
    earlier = {finding.id: finding for finding in before}
    matched = {finding.id: earlier.pop(finding.id) for finding in after if finding.id in earlier}
    for finding in after:
        moved = next((old for old in earlier.values() if _place(old) == _place(finding)), None)
        if moved and finding.id not in matched:
            matched[finding.id] = earlier.pop(moved.id)
    return matched


def _interval_s(report: Report, finding: Finding) -> float | None:
    if finding.bytes_per_second and finding.bytes_per_interval:
        return finding.bytes_per_interval / finding.bytes_per_second
    return report.elapsed_s / (len(finding.bytes_by_snapshot) - 1) if report.elapsed_s else None


def _notes_of(report: Report, kind: NoteKind) -> Iterator[str]:
    return (str(note) for note in report._notes if note.kind == kind)


def _half_as_fast(later: Finding, earlier: Finding) -> bool:
    """Whether growth with no known limit went on at half its earlier rate or more."""
    if later.bytes_per_second is None or earlier.bytes_per_second is None:
        return later.bound_bytes is None and 2 * later.bytes_per_interval >= earlier.bytes_per_interval
    return later.bound_bytes is None and 2 * later.bytes_per_second >= earlier.bytes_per_second


def _doubt(finding: Finding, before: Report, after: Report, thresholds: Thresholds) -> str | None:
    """Return why the second run could have missed this leak, or None if it would have shown it."""
    if not after.is_conclusive:
        return next(_notes_of(after, "not-understood"), "The second run is too short to show any growth.")
    names = {process.name for process in before.processes if finding.id in process.findings and process.snapshots}
    alike = [process for process in after.processes if process.name in names]
    needs_snapshots = bool(names) if finding.kind == "gpu" else finding.kind not in ("process", "child-processes")
    if needs_snapshots and (not after.snapshots or (alike and all(process.snapshots < 2 for process in alike))):
        return (
            "The process that leaked has too few snapshots in the second run. Check that it takes them, and run longer."
        )
    if any(entry.id == finding.id and _half_as_fast(entry, finding) for entry in after.bounded):
        return "It grew about as much in the second run, where it seems harmless. Run that for longer, to be sure."
    if before._cpu_share and after._cpu_share is not None and after._cpu_share < IDLE_SHARE * before._cpu_share:
        return "The program was almost idle in the second run. Put it under the load of the first."
    interval_s, intervals = _interval_s(before, finding), max(len(after.snapshots) - 1, 1)
    # It must outlast the first run's longest wait for the leak. One interval does not show that it got under way.
    rises = np.diff(finding.bytes_by_snapshot)
    ends = 1 + np.flatnonzero(rises >= min(finding.bytes_per_interval / 2, rises.max()))
    needed = min(int(ends[np.diff(ends, prepend=0).argmax()]) + (intervals == 1), len(rises))
    if interval_s is None or after.elapsed_s is None:
        wanted = f"The second run needs {needed + 1} snapshots to show the leak. Take as many as in the first."
        return wanted if intervals < needed else None
    times_threshold = max(
        finding.bytes_per_interval / thresholds.bytes, (finding.count_per_interval or 0) / thresholds.objects, 1
    )
    needed_s = interval_s * max(needed, intervals / times_threshold)
    if after.elapsed_s >= needed_s - _SLACK * interval_s:
        return None
    return (
        f"The second run has {plural(len(after.snapshots), 'snapshot')} over {duration(after.elapsed_s)}, and the leak "
        f"needs about {duration(needed_s)} to show. Run it for longer."
    )


def _run(source: str, report: Report) -> Run:
    growth = report.balance.process_delta
    rate = round(growth / report.elapsed_s, 2) if growth is not None and report.elapsed_s else None
    if report._timeline and (rate is None or len(report.processes) > 1):
        rate = round(report._timeline.rate, 2)
    return Run(source, report.verdict, len(report.snapshots), report.elapsed_s, rate)


def compare(sources: tuple[str, str], before: Report, after: Report, thresholds: Thresholds) -> Comparison:
    """Sort the findings of two runs into fixed, remaining, new and inconclusive."""
    matched = _counterparts(before.findings, after.findings)
    gone = [finding for finding in before.findings if finding not in matched.values()]
    doubts = {finding.id: doubt for finding in gone if (doubt := _doubt(finding, before, after, thresholds))}
    notes = list(dict.fromkeys(doubts.values()))
    is_undecided = not (before.is_conclusive and after.is_conclusive) or any(
        finding.accepted is None for finding in gone if finding.id in doubts
    )
    # Accepted findings are listed, but do not stand in the way of a fix.
    stays = any(finding.accepted is None for finding in after.findings) or (after.findings and not gone)
    verdict: Literal["fixed", "not-fixed", "inconclusive", "no-leak"] = (
        "not-fixed" if stays else "inconclusive" if doubts or is_undecided else "fixed" if gone else "no-leak"
    )
    if after.verdict == "suspect" and after.findings:
        notes.append("The growth in the second run is only a suspect. snapdiff diff on it says what would settle that.")
    if not after.findings:
        notes += [*_notes_of(after, "process-growth"), *_notes_of(after, "address-space")]
    return Comparison(
        verdict,
        fixed=[finding for finding in gone if finding.id not in doubts],
        remaining=[finding for finding in after.findings if finding.id in matched],
        new=[finding for finding in after.findings if finding.id not in matched],
        inconclusive=[finding for finding in gone if finding.id in doubts],
        bytes_per_second_before={key: finding.bytes_per_second for key, finding in matched.items()},
        before=_run(sources[0], before),
        after=_run(sources[1], after),
        notes=notes,
        warnings=list(dict.fromkeys([*before.warnings, *after.warnings])),
        _fails=is_undecided or fails(after),
    )
