"""Turns the files, folders and wildcards that a user names into a series of snapshots for each process."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from snapdiff.errors import SnapdiffError
from snapdiff.model.snapshot import Loader, Snapshot, SnapshotInfo
from snapdiff.readers import describe, read, read_series, reader_of, why_unsupported
from snapdiff.readers.common.reader import Reader
from snapdiff.storage import timeline
from snapdiff.storage.schema import SUFFIX, V8_SUFFIX

_SUFFIXES = (SUFFIX, V8_SUFFIX)


class Source(NamedTuple):
    """A snapshot's metadata, and the function that loads the snapshot."""

    about: SnapshotInfo
    load: Loader
    is_whole_file: bool = True  # or else it is loaded already, or one of several snapshots in a file


class Inputs(NamedTuple):
    """The snapshots to analyse, and the timeline recorded with them, if any."""

    series: list[list[Source]]  # one for each process; of several, some may have only one snapshot
    timeline_path: str | None = None


def _natural(name: str) -> list[str]:
    return [part.zfill(24) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _are_numbered(series: list[SnapshotInfo]) -> bool:
    return len({re.sub(r"\d+", "", about.source) for about in series}) == 1


def _in_time_order(series: list[SnapshotInfo]) -> list[SnapshotInfo]:
    """Sort snapshots by the time inside the files, or else by the numbers in their names, or else by mtime."""
    by_name = sorted(series, key=lambda about: _natural(about.source))
    if all(about.taken_at is not None for about in series):
        return sorted(by_name, key=lambda about: about.taken_at or 0)
    if _are_numbered(series):
        return by_name
    return sorted(by_name, key=lambda about: (os.path.getmtime(about.source), "after" in about.source.lower()))


def _snapshots_among(paths: list[str]) -> list[SnapshotInfo]:
    """Return the snapshots among some files, in time order.

    Other files are skipped, except one that is named as a snapshot: that one is damaged, and must be reported.
    """
    files = [path for path in paths if os.path.isfile(path) and not os.path.basename(path).startswith(".")]
    found = {path: _reader_if_any(path) for path in files}
    snapshots = [
        path for path in files if path.endswith(_SUFFIXES) or ((reader := found.get(path)) and not reader.is_log)
    ]
    wanted = snapshots or [path for path, reader in found.items() if reader]
    return _in_time_order(_described(wanted))


def _reader_if_any(path: str) -> Reader | None:
    try:
        return reader_of(path)
    except SnapdiffError:
        return None


def _described(paths: list[str]) -> list[SnapshotInfo]:
    found = []
    for path in paths:
        try:
            found.append(describe(path))
        except SnapdiffError:
            if os.path.exists(path):  # or else a run that is still going has thinned it out
                raise
    return found


def _timeline_in(folder: str) -> str | None:
    path = os.path.join(folder, timeline.FILE_NAME)
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return path if timeline.TITLE.encode() in file.readline(200) else None
    return None


def _snapshots_in(folder: str) -> list[SnapshotInfo]:
    """Return the snapshots of a folder and of its worker processes.

    If it has none, return those of its subfolders, as collected from a fleet.
    """

    def matching(*steps: str) -> list[str]:
        return glob.glob(os.path.join(glob.escape(folder), *steps))

    workers = _snapshots_among([path for suffix in _SUFFIXES for path in matching("process-*", f"*{suffix}")])
    if _timeline_in(folder):
        return _snapshots_among(matching(f"*{SUFFIX}")) + workers
    if own := _snapshots_among(matching("*")):
        return own + workers
    return _snapshots_among(matching("*", "*") + matching("*", "process-*", f"*{SUFFIX}"))


def _advice_among(paths: list[str]) -> str | None:
    """Return what to record instead, if one of these files is a profile or a dump that snapdiff does not read."""
    for path in filter(os.path.isfile, sorted(paths)):
        with contextlib.suppress(SnapdiffError):
            if message := why_unsupported(path):
                return message
    return None


def _expand(name: str | SnapshotInfo) -> list[SnapshotInfo]:
    if isinstance(name, SnapshotInfo):
        return [name]
    if os.path.isdir(name):
        found = _snapshots_in(name)
        if not found and not _timeline_in(name):
            advice = _advice_among(glob.glob(os.path.join(glob.escape(name), "*")))
            raise SnapdiffError(
                f"{name} holds no snapshots. {advice or 'Name the folder that has the snapshot files.'}"
            )
        return found
    if not os.path.exists(name) and glob.escape(name) != name:  # Windows shells leave wildcards to the program
        found = _snapshots_among(glob.glob(name))
        if not found:
            advice = _advice_among(glob.glob(name)) or "Check the pattern and the working directory."
            raise SnapdiffError(f"{name} matches no snapshots. {advice}")
        return found
    return [describe(name)]


def find_inputs(named: Sequence[str | Snapshot], accepts_one: bool = False) -> Inputs:
    """Expand files, folders, wildcards and loaded snapshots into an ordered series for each process."""
    loaded = {id(entry.about): entry for entry in named if isinstance(entry, Snapshot)}
    found = [about for entry in named for about in _expand(entry.about if isinstance(entry, Snapshot) else entry)]
    folders = [entry for entry in named if isinstance(entry, str) and os.path.isdir(entry)]
    timeline_path = _timeline_in(folders[0]) if len(named) == len(folders) == 1 else None

    def sources(series: list[SnapshotInfo]) -> list[Source]:
        return [
            Source(about, partial(loaded.__getitem__, id(about)), False)
            if id(about) in loaded
            else Source(about, partial(read, about.source))
            for about in series
        ]

    by_process: defaultdict[object, list[SnapshotInfo]] = defaultdict(list)
    for about in found:
        is_nested = len(folders) == 1 and about.process is None
        by_process[os.path.dirname(about.source) if is_nested else about.process].append(about)
    # Single snapshots of different processes are compared with one another, as the user must mean.
    longer = sum(len(series) > 1 for series in by_process.values())
    if timeline_path or (len(by_process) > 1 and longer >= (1 if folders else 2)):
        for series in by_process.values() if timeline_path else [found]:  # a run may start both Python and Node
            _check_one_runtime(series)
        return Inputs([sources(_in_time_order(series)) for series in by_process.values()], timeline_path)
    if len(found) == 1 and not loaded and (history := read_series(found[0].source)):
        return Inputs([[Source(found[0], load, False) for load in history]])
    return Inputs([sources(found if accepts_one and len(found) == 1 else _checked_and_ordered(found))])


def _check_one_runtime(series: list[SnapshotInfo]) -> None:
    for about in series:
        if about.runtime != series[0].runtime:
            raise SnapdiffError(
                f"{about.source} is of {about.runtime}, but {series[0].source} is of {series[0].runtime}. "
                "Compare snapshots of one program."
            )


def _checked_and_ordered(series: list[SnapshotInfo]) -> list[SnapshotInfo]:
    """Check that the snapshots can be compared, and return them in order.

    Two files are compared as given. More files of one process are put in time order, since shells sort 10 before 9.
    """
    if len(series) < 2:
        named = f"{series[0].source} is only one snapshot" if series else "No snapshots were named"
        raise SnapdiffError(f"{named}, and a diff needs two. Add a later one, or look at one with snapdiff show.")
    _check_one_runtime(series)
    is_one_timed_process = len({about.process for about in series}) == 1 and all(about.taken_at for about in series)
    names = [about.source for about in series]
    is_sorted_as_text = _are_numbered(series) and names == sorted(names) and not any(about.taken_at for about in series)
    return _in_time_order(series) if len(series) > 2 and (is_one_timed_process or is_sorted_as_text) else series
