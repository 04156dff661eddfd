"""Turns the files, folders and wildcards that a user names into one series of snapshots."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence

from snapdiff.errors import SnapdiffError
from snapdiff.format.schema import SUFFIX
from snapdiff.model.snapshot import About
from snapdiff.readers import describe, reader_of


def _natural(name: str) -> list[str]:
    return [part.zfill(24) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _in_time_order(series: list[About]) -> list[About]:
    by_name = sorted(series, key=lambda about: _natural(about.source))
    if any(about.taken_at is None for about in series):
        return by_name
    return sorted(by_name, key=lambda about: about.taken_at or 0)


def _snapshots_among(paths: list[str]) -> list[About]:
    """Other files are skipped, but not one that is named as a snapshot: that one is damaged, and must be reported."""
    files = [path for path in paths if os.path.isfile(path) and not os.path.basename(path).startswith(".")]
    wanted = [path for path in files if path.endswith(SUFFIX) or (os.access(path, os.R_OK) and reader_of(path))]
    return _in_time_order([describe(path) for path in wanted])


def _expand(name: str | About) -> list[About]:
    if isinstance(name, About):
        return [name]
    if os.path.isdir(name):
        found = _snapshots_among(glob.glob(os.path.join(glob.escape(name), "*")))
        if not found:
            raise SnapdiffError(f"{name} holds no snapshots. Name the folder that has the {SUFFIX} files.")
        return found
    if not os.path.exists(name) and glob.escape(name) != name:  # Windows shells leave wildcards to the program
        found = _snapshots_among(glob.glob(name))
        if not found:
            raise SnapdiffError(f"{name} matches no snapshots. Check the pattern and the working directory.")
        return found
    return [describe(name)]


def find_series(names: Sequence[str | About]) -> list[About]:
    """Two files are compared as given. More of one process are put in time order, since shells sort 10 before 9."""
    series = [about for name in names for about in _expand(name)]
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
    return _in_time_order(series) if len(series) > 2 and is_one_timed_process else series
