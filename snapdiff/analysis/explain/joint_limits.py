"""Warns of limits that each fit in memory, and together do not."""

from __future__ import annotations

from collections.abc import Sequence

from snapdiff.model.notes import ReportNote, note
from snapdiff.model.report import Finding
from snapdiff.model.units import size


def joint_limits_note(bounded: Sequence[Finding], limit_bytes: float | None, whose: str) -> ReportNote | None:
    """`bounded` has the harmless growth of all the processes that share the memory."""
    sizes = [found.bound_bytes for found in bounded if found.bound_bytes and found.kind != "copy-on-write"]
    if not limit_bytes or len(sizes) < 2 or sum(sizes) <= limit_bytes:
        return None
    return note(
        "limits",
        f"{len(sizes):,} containers with a limit are filling. Together they would take about {size(sum(sizes))}, and "
        f"{whose} {size(limit_bytes)}. Lower their limits, unless they will never be full.",
    )
