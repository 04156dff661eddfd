"""Reads the timelines that `run`, `attach` and `watch` write."""

from __future__ import annotations

import csv
import math
import re
from collections import defaultdict

import numpy as np

from snapdiff.errors import SnapdiffError
from snapdiff.model.timeline import Event, Series, Timeline, Track
from snapdiff.readers.common.files import explained, whole_text
from snapdiff.storage import timeline

_LARGEST = 1e18


def _number(text: str) -> float:
    value = float(text.replace(",", ".")) if text else math.nan
    if abs(value) > _LARGEST:
        raise ValueError(text)
    return value


def read(path: str) -> Timeline:
    with explained(path):
        return parse(path, whole_text(path).decode("utf-8-sig", "replace"))


def parse(path: str, text: str) -> Timeline:
    """Parse a timeline file. A row that a kill has cut off is left out."""
    lines, is_whole = text[max(text.find(timeline.TITLE), 0) :].splitlines(), text.endswith("\n")
    version = re.search(rf"{timeline.TITLE} (\d{{1,9}})", "".join(lines[:1]))
    if version is None or int(version[1]) > timeline.VERSION:
        raise SnapdiffError(
            f"{path} is a timeline of a later version than {timeline.VERSION}, which this snapdiff reads. Upgrade."
        )
    delimiter = max(",;\t", key="".join(lines[1:2]).count)  # a spreadsheet may have saved it again
    heading = "".join(lines[1:2]).replace('"', "").split(delimiter)
    readings: defaultdict[int | None, list[list[float]]] = defaultdict(list)
    pauses: defaultdict[int | None, list[tuple[float, float]]] = defaultdict(list)
    names: dict[int | None, tuple[str, int | None]] = {}
    events, limit_kind, damaged = [], "machine", 0
    for number, line in enumerate(lines[2:], 3):
        try:
            row = dict(zip(heading, next(csv.reader([line], delimiter=delimiter)), strict=True))
            time_s, pid = _number(row["time"] or "none"), int(row["pid"] or 0) or None
            if math.isnan(time_s):
                raise ValueError(time_s)
            if row["name"]:
                names[pid] = row["name"], int(row["parent"]) if row["parent"] else None
            if row["event"]:
                kind, _, detail = row["event"].partition(" ")
                if kind == timeline.PAUSED:
                    for owner in (pid, None):
                        pauses[owner].append((time_s - _number(detail or "none"), time_s))
                events.append(Event(time_s, pid, kind, detail))
            else:
                readings[pid].append([time_s, *(_number(row.get(name, "")) for name in timeline.METRICS)])
                limit_kind = row["limit_kind"] or limit_kind
        except (ValueError, KeyError, csv.Error):
            damaged += bool(line.strip()) and (is_whole or number < len(lines))

    tracks = {}
    for pid in dict.fromkeys([None, *readings, *(event.pid for event in events)]):
        name, parent = names.get(pid, ("python", None))
        tracks[pid] = Track(name, _metric_series(readings[pid], pauses[pid]), pid, parent)
    total = tracks.pop(None)
    warnings = [f"{path} has {damaged:,} damaged rows, which were left out."] if damaged else []
    return Timeline(path, [Track("", total.metrics)], list(tracks.values()), events, limit_kind, warnings=warnings)


def _metric_series(rows: list[list[float]], pauses: list[tuple[float, float]]) -> dict[str, Series]:
    """Return each metric's series. Readings during a capture are not the program's own, and go if enough remain."""
    table = np.array(rows, np.float64).reshape(-1, 1 + len(timeline.METRICS))
    table = table[np.unique(table[:, 0].round(6), return_index=True)[1]]
    starts, ends = np.sort(np.array(pauses).reshape(-1, 2), axis=0).T
    is_clear = np.searchsorted(starts, table[:, 0]) == np.searchsorted(ends, table[:, 0])
    table = table[is_clear] if is_clear.sum() >= max(2, len(table) / 5) else table
    return {
        name: Series(table[known, 0], column[known])
        for name, column in zip(timeline.METRICS, table.T[1:], strict=True)
        if (known := ~np.isnan(column)).any()
    }
