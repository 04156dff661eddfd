"""Turns the files, folders and wildcards that a user names into one series of snapshots."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from snapdiff.errors import SnapdiffError
from snapdiff.format.schema import SUFFIX
from snapdiff.model.snapshot import About, Snapshot
from snapdiff.readers import describe, moments, read, reader_of
from snapdiff.readers.reader import Loader

_SUFFIXES = (SUFFIX, ".heapsnapshot")


class Source(NamedTuple):
    name: str
    load: Loader


def _natural(name: str) -> list[str]:
    return [part.zfill(24) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _are_numbered(series: list[About]) -> bool:
    return len({re.sub(r"\d+", "", about.source) for about in series}) == 1


def _in_time_order(series: list[About]) -> list[About]:
    """By the time inside the files; or else by the numbers in their names; or else by when they were written."""
    by_name = sorted(series, key=lambda about: _natural(about.source))
    if all(about.taken_at is not None for about in series):
        return sorted(by_name, key=lambda about: about.taken_at or 0)
    if _are_numbered(series):
        return by_name
    return sorted(by_name, key=lambda about: (os.path.getmtime(about.source), "after" in about.source.lower()))


def _snapshots_among(paths: list[str]) -> list[About]:
    """Other files are skipped, but not one that is named as a snapshot: that one is damaged, and must be reported."""
    files = [path for path in paths if os.path.isfile(path) and not os.path.basename(path).startswith(".")]
    found = {path: reader_of(path) for path in files if os.access(path, os.R_OK)}
    snapshots = [
        path for path in files if path.endswith(_SUFFIXES) or ((reader := found.get(path)) and not reader.is_log)
    ]
    wanted = snapshots or [path for path, reader in found.items() if reader]
    return _in_time_order([describe(path) for path in wanted])


def _expand(name: str | About) -> list[About]:
    if isinstance(name, About):
        return [name]
    if os.path.isdir(name):
        found = _snapshots_among(glob.glob(os.path.join(glob.escape(name), "*")))
        if not found:
            raise SnapdiffError(f"{name} holds no snapshots. Name the folder that has the snapshot files.")
        return found
    if not os.path.exists(name) and glob.escape(name) != name:  # Windows shells leave wildcards to the program
        found = _snapshots_among(glob.glob(name))
        if not found:
            raise SnapdiffError(f"{name} matches no snapshots. Check the pattern and the working directory.")
        return found
    return [describe(name)]


def find_series(named: Sequence[str | Snapshot]) -> list[Source]:
    loaded = {id(entry.about): entry for entry in named if isinstance(entry, Snapshot)}
    series = [about for entry in named for about in _expand(entry.about if isinstance(entry, Snapshot) else entry)]
    if len(series) == 1 and not loaded and (history := moments(series[0].source)):
        return [Source(series[0].source, load) for load in history]
    return [
        Source(
            about.source, partial(loaded.__getitem__, id(about)) if id(about) in loaded else partial(read, about.source)
        )
        for about in _checked_and_ordered(series)
    ]


def _checked_and_ordered(series: list[About]) -> list[About]:
    """Two files are compared as given. More of one process are put in time order, since shells sort 10 before 9."""
    if len(series) < 2:
        named = f"{series[0].source} is only one snapshot" if series else "No snapshots were named"
        raise SnapdiffError(f"{named}, and a diff needs two. Add a later one, or look at one with snapdiff show.")
    for about in series:
        if about.runtime != series[0].runtime:
            raise SnapdiffError(
                f"{about.source} is of {about.runtime}, but {series[0].source} is of {series[0].runtime}. "
                "Compare snapshots of one program."
            )
    is_one_timed_process = len({about.process for about in series}) == 1 and all(about.taken_at for about in series)
    names = [about.source for about in series]
    is_sorted_as_text = _are_numbered(series) and names == sorted(names) and not any(about.taken_at for about in series)
    return _in_time_order(series) if len(series) > 2 and (is_one_timed_process or is_sorted_as_text) else series
