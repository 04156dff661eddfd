"""Arranges the growth that is no leak by whether it goes on, with its holder as the subject of each sentence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from snapdiff.model.report import Finding
from snapdiff.render.phrases import bounded_parts

_HEADINGS = {
    "Still growing": ("linear", "accelerating"),
    "May still be growing": ("unknown",),
    "No longer growing": ("plateau", "flat"),
}


class Entry(NamedTuple):
    finding: Finding
    place: str  # the holder, or else the line that made the objects
    type_name: str  # empty unless the title starts with it
    statement: str  # the rest of the title
    full_share: float | None  # of its bound


def bounded_groups(findings: Sequence[Finding]) -> dict[str, list[Entry]]:
    """Return the entries under each heading that has any."""
    groups = {heading: [_entry(f) for f in findings if f.trend in trends] for heading, trends in _HEADINGS.items()}
    return {heading: entries for heading, entries in groups.items() if entries}


def _entry(finding: Finding) -> Entry:
    used_bytes = finding._used_bytes or finding.bytes_by_snapshot[-1]
    full_share = min(used_bytes / finding.bound_bytes, 1) if finding.bound_bytes else None
    return Entry(finding, *bounded_parts(finding), full_share)
