"""Warns of limits that each fit in memory, and together do not."""

from __future__ import annotations

from collections.abc import Sequence

from snapdiff.model.notes import ReportNote, note
from snapdiff.model.report import Finding
from snapdiff.model.units import size


def joint_limits_note(
    bounded: Sequence[Finding], limit_bytes: float | None, whose: str, gpu_limit_bytes: float | None
) -> ReportNote | None:
    """`bounded` has the harmless growth of all the processes that share the memory."""
    limited = [found for found in bounded if found.kind != "copy-on-write"]
    on_gpu = [(found.bound_bytes or 0) * found._gpu_share if gpu_limit_bytes else 0 for found in limited]
    on_host = [(found.bound_bytes or 0) - size_bytes for found, size_bytes in zip(limited, on_gpu, strict=True)]
    return _beyond(on_gpu, gpu_limit_bytes, "the GPU has") or _beyond(on_host, limit_bytes, whose)


def _beyond(sizes: list[float], limit_bytes: float | None, whose: str) -> ReportNote | None:
    sizes = list(filter(None, sizes))
    if not limit_bytes or len(sizes) < 2 or sum(sizes) <= limit_bytes:
        return None
    return note(
        "limits",
        f"{len(sizes):,} containers with a limit are filling. Together they would take about {size(sum(sizes))}, and "
        f"{whose} {size(limit_bytes)}. Lower their limits, unless they will never be full.",
    )
