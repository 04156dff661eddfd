"""Chooses the snapshot that a question is about, where the user names a folder or a finding."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial

from snapdiff.analysis.queries import subjects
from snapdiff.analysis.queries.browsing import Browser
from snapdiff.analysis.queries.subjects import NotFound, Subject
from snapdiff.analysis.queries.why import tree_of
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.history import History
from snapdiff.analysis.series.selection import selections
from snapdiff.analysis.series.summary import summarize
from snapdiff.errors import SnapdiffError
from snapdiff.graph.holders import HolderTree
from snapdiff.model.snapshot import SnapshotInfo
from snapdiff.pipeline.diff import Options, diff_named
from snapdiff.readers import read
from snapdiff.readers.series import Source, find_inputs

_MUCH_LARGER = 1.25
Step = Callable[[str], object]


def _resident_bytes(source: Source) -> int:
    return source.about.metrics.resident_bytes or 0


def _while_running(series: list[Source]) -> list[Source]:
    """Leave out start-up as a report does. The snapshot at exit lacks what `main()` held, so it must be much larger."""
    running = [source for source in series if source.about.trigger != "exit"] or series
    kept = running[selections([source.about for source in running])[0][0] :]
    return kept + series[-1:] * (_resident_bytes(series[-1]) > _MUCH_LARGER * _resident_bytes(kept[-1]))


def series_in(name: str) -> list[list[Source]]:
    """Return the snapshots of each process in a folder, with the one that has grown most first. A file stands alone."""
    if not os.path.isdir(name):
        # Only its name is needed, and some formats would be read twice to be described.
        return [[Source(SnapshotInfo(name, runtime=""), partial(read, name))]]
    found = list(map(_while_running, find_inputs([name], accepts_one=True).series))
    if not found:
        raise SnapdiffError(f"{name} holds no snapshots. Name the folder that has the snapshot files.")
    return sorted(found, key=lambda series: _resident_bytes(series[0]) - _resident_bytes(series[-1]))


def browser_of(series: list[Source], step: Step) -> Browser:
    """Index the last snapshot of a series for browsing, with its growth since the first."""
    history, (first, *_), last = History(), series, series[-1]
    if first is not last:
        step(f"Analysing {first.about.source}")
        history.add(summarize(tree_of(first.load())))
    step(f"Analysing {last.about.source}")
    tree = tree_of(last.load())
    if first is last:
        return Browser(tree)
    history.add(summarize(tree))
    return Browser(tree, Growth(history, tree))


def subject_in(name: str, find: Callable[[HolderTree], Subject], step: Step) -> tuple[HolderTree, Subject]:
    """Look for some objects in a file, or in the last snapshot of each process in a folder until one has them."""
    misses = []
    for *_, last in series_in(name):
        step(f"Analysing {last.about.source}")
        tree = tree_of(last.load())
        try:
            return tree, find(tree)
        except NotFound as miss:
            misses.append(str(miss))
        del tree  # before the next one is loaded
    raise NotFound(misses[0])


def finding_in(name: str, wanted: str, step: Step) -> tuple[HolderTree, Subject]:
    """Look for a finding's objects. If the snapshot alone does not show them, diff the snapshots of its folder."""
    folder = name if os.path.isdir(name) else os.path.dirname(name) or os.curdir

    def from_id(tree: HolderTree) -> Subject:
        if subject := subjects.by_finding_id(tree, wanted):
            return subject
        hint = "Take the id from snapdiff diff --format json" if name == folder else "Name the folder of its run"
        raise NotFound(f"{name} has no finding {wanted}. {hint}, or give its type instead.")

    try:
        return subject_in(name, from_id, step)
    except NotFound as miss:
        message = str(miss)
    try:
        report = diff_named([folder], Options(is_cached=True), step)
    except SnapdiffError:  # the file's neighbours are no series
        raise NotFound(message) from None
    for finding in (*report.findings, *report.bounded):
        if wanted in (finding.id, finding.holder):
            return subject_in(name, partial(subjects.by_finding, finding=finding), step)
    raise NotFound(message)
