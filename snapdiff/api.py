"""The analysis, as the package offers it."""

from __future__ import annotations

import os

from snapdiff import readers
from snapdiff.analysis.trend.snapshots import Thresholds, thresholds_from
from snapdiff.model.snapshot import Snapshot
from snapdiff.pipeline.diff import Options, diff_named
from snapdiff.report import Report

_DEFAULTS = Thresholds()


def load(path: str | os.PathLike[str]) -> Snapshot:
    """Read one snapshot. Raises `SnapdiffError` if the file is missing, damaged or of another kind."""
    return readers.read(os.fspath(path))


def diff(
    *snapshots: str | os.PathLike[str] | Snapshot,
    keep_noise: bool = False,
    min_count: int = _DEFAULTS.objects,
    min_bytes: int = _DEFAULTS.bytes,
) -> Report:
    """Find what leaks in two or more snapshots: files, folders, wildcards, or results of `load`.

    Growth is reported from `min_count` objects or `min_bytes` per interval. With `keep_noise`, the growth tables
    include what profilers own. Raises `SnapdiffError` for bad input.
    """
    named = [entry if isinstance(entry, Snapshot) else os.fspath(entry) for entry in snapshots]
    options = Options(thresholds_from(min_count, min_bytes), keep_noise, with_treemap=True)
    return Report(**vars(diff_named(named, options)))
