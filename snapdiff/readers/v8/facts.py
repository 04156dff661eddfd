"""Reads the file that `snapdiff run` writes beside each of Node's snapshots. See docs/file-format.md."""

from __future__ import annotations

import json
import os
from typing import Any

from snapdiff.errors import SnapdiffError
from snapdiff.model.snapshot import ProcessStats, SnapshotInfo
from snapdiff.readers.common.json_values import libraries_of, trigger_of, typed
from snapdiff.readers.common.reader import Damaged, require
from snapdiff.readers.v8.scripts import script_of
from snapdiff.storage.schema import V8_FACTS_FORMAT, V8_FACTS_SUFFIX, V8_FACTS_VERSION, Frame, Origin, SiteTotal

_LARGEST_BYTES = 1 << 24


def with_facts(about: SnapshotInfo) -> tuple[SnapshotInfo, dict[str, int]]:
    """Return a snapshot's metadata with its time, its process and its sampled sites, if it has such a file.

    Also return the length at which the program trims the containers of each name.
    """
    path = about.source + V8_FACTS_SUFFIX
    if not os.path.isfile(path):
        return about, {}
    try:
        with open(path, "rb") as file:
            start = file.read(_LARGEST_BYTES)
        if V8_FACTS_FORMAT.encode() not in start[:100]:
            return about, {}
        about = _completed(about, path, facts := json.loads(start))
        limits = sorted((typed(name, str), typed(length, int)) for name, length in facts.get("limits", []))
        require(all(0 <= length < 1 << 53 for _, length in limits), "a limit is not real")
        return about, dict(limits)
    except (OSError, ValueError, KeyError, TypeError, RecursionError, Damaged):
        raise SnapdiffError(f"{path} is damaged. Delete it, and the snapshot is read without its time.") from None


def _completed(about: SnapshotInfo, path: str, facts: dict[str, Any]) -> SnapshotInfo:
    if (version := typed(facts["version"], int)) > V8_FACTS_VERSION:
        raise SnapdiffError(
            f"{path} has format version {version}, and this snapdiff reads up to {V8_FACTS_VERSION}. Upgrade snapdiff."
        )
    sites = tuple(SiteTotal(typed(size, int), tuple(map(_frame, stack))) for size, stack in facts["live_sites"])
    require(all(site.stack for site in sites), "a site has no frame")
    figures = ("heap_left_bytes", "loaded_modules", *(facts.keys() & {"tensors", "tensor_bytes"}))
    return about._replace(
        runtime_version=typed(facts["runtime_version"], str),
        process=typed(facts["process"], str),
        pid=typed(facts["pid"], int),
        trigger=trigger_of(facts["trigger"]),
        metrics=ProcessStats(**{name: typed(facts[name], int) for name in figures}),
        libraries=libraries_of(facts.get("libraries", [])),
        live_sites=tuple(site for site in sites if any(frame.origin < Origin.RUNTIME for frame in site.stack)),
        **{name: typed(facts[name], int, float) for name in ("taken_at", "every_s", "cpu_share")},
    )


def _frame(row: list[Any]) -> Frame:
    url, line, function = row
    path, origin = script_of(typed(url, str))
    return Frame(path, typed(line, int), typed(function, str), int(origin))
