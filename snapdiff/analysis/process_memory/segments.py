"""Follows shared memory from the processes that make it to those that keep it, as from actors to a replay buffer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from snapdiff.model.report import Report, verdict_of

_KIND = "shared-memory"
_ALIKE = 1.33


def without_segments_handed_on(reports: Sequence[Report | None]) -> list[Report | None]:
    """Drop the findings on shared memory if other processes gain as much in tensors or maps. Those are judged there.

    Several processes may each count their own segments, or else all count the same ones.
    """
    timed = [report for report in reports if report and report.elapsed_s]
    made = [one.bytes_per_second or 0 for report in timed for one in report.findings if one.kind == _KIND]
    keepers = (report for report in timed if all(one.kind != _KIND for one in report.findings))
    kept = sum(max(report._mappable_bytes, 0) / (report.elapsed_s or 1) for report in keepers)
    if not made or not 0 < max(made) / _ALIKE <= kept <= _ALIKE * sum(made):
        return list(reports)
    return [report and _cleared(report) for report in reports]


def _cleared(report: Report) -> Report:
    findings = [finding for finding in report.findings if finding.kind != _KIND]
    return report if findings == report.findings else replace(report, findings=findings, verdict=verdict_of(findings))
