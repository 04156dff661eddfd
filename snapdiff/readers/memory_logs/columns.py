"""Interprets the columns of a log: which are of memory, in what unit, and at what times."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice

import numpy as np

from snapdiff.model.arrays import Floats
from snapdiff.model.timeline import Series, Timeline, Track
from snapdiff.readers.memory_logs.amounts import AMOUNT, Numbers, step_of, unit_bytes, unit_in
from snapdiff.readers.memory_logs.headings import MEMORY_KINDS, kind_of
from snapdiff.readers.memory_logs.hints import Hints, Unclear
from snapdiff.readers.memory_logs.log import Log, Reading
from snapdiff.readers.memory_logs.times import seconds_of

_PLAUSIBLE_BYTES = 5e6, 1e12
_SURELY_BYTES = 2e7
_LARGEST = 1e18
_UNIT_ERROR_DIGITS = 2.7
_COMPANIONS = ("gpu_load_percent", "cpu_percent", "handles", "threads")
_MOST_TRACKS = 200


def timeline_of(path: str, log: Log, hints: Hints) -> Timeline:
    """Turn a log's text into a timeline, with a track for each series of memory readings."""
    reader = _Columns(log, hints)
    tracks = list(islice(chain.from_iterable(map(reader.tracks, reader.wanted)), _MOST_TRACKS))
    if not tracks:
        raise Unclear("has readings at fewer than two different times, and a trend needs two. Add a later one.")
    return Timeline(path, tracks, notes=reader.notes, warnings=[f"{path} {warning}" for warning in log.warnings])


class _Columns:
    def __init__(self, log: Log, hints: Hints) -> None:
        self._log, self._hints = log, hints
        self._kinds = {heading: kind_of(heading) for heading in log.columns}
        self._is_of_gpu = any(heading.startswith(("memory.", "utilization.")) for heading in log.columns)
        cells = (cell for readings in log.columns.values() for reading in readings for cell in reading[1:3])
        numbers = (match[1] for match in map(AMOUNT.fullmatch, cells) if match)
        self._numbers = Numbers(numbers, log.delimiter, hints.decimal)
        self.notes: list[str] = []
        times = sorted({(reading.line, reading.time) for readings in log.columns.values() for reading in readings})
        seconds = seconds_of(times, log.time_heading, hints.dates, self._numbers) if times else np.zeros(0)
        self._seconds = {line: time_s for (line, _), time_s in zip(times, seconds.tolist(), strict=True)}

    def _has_unit(self, heading: str) -> bool:
        match = AMOUNT.fullmatch(self._log.columns[heading][0].value)
        return bool(unit_in(heading) or (match and unit_bytes(match[2] or match[3] or "")))

    @cached_property
    def wanted(self) -> list[str]:
        headings = list(self._log.columns)
        if name := self._hints.column:
            found = [h for h in headings if h.lower() == name.lower()] or [
                h for h in headings if name.lower() in h.lower()
            ]
            if not found:
                raise Unclear(f"has no column {name!r}. Choose among {', '.join(headings[:12])}.")
            return found
        of_memory = [h for kind in MEMORY_KINDS for h in headings if self._kinds[h] == kind]
        likely = [h for h in of_memory if self._kinds[h] != "unnamed" or self._has_unit(h)]
        likely = [h for h in likely if self._has_unit(h)] or likely
        others = [h for kind in ("free", "limit", "minor") for h in headings if self._kinds[h] == kind]
        if found := likely or others[:1] or (of_memory if len(of_memory) == 1 else []):
            return found
        raise Unclear(
            f"has no column of memory in bytes among {', '.join(headings[:12]) or 'its own'}. Name one with --column."
        )

    @cached_property
    def _related_columns(self) -> list[tuple[str, dict[str, Series]]]:
        """Return the columns that add to those of memory, such as CPU or a limit. Unreadable ones are left out."""
        found = []
        for heading, kind in self._kinds.items():
            if kind in _COMPANIONS or (kind in ("limit", "free") and self._has_unit(heading)):
                with contextlib.suppress(Unclear):
                    found.append((heading, self._by_group(heading)))
        return found

    def tracks(self, heading: str) -> Iterator[Track]:
        kind = self._kinds[heading]
        is_gpu = kind == "gpu" or self._is_of_gpu
        for group, series in self._by_group(heading).items():
            metrics = {}
            for other, by_group in self._related_columns:
                if other != heading and (found := by_group.get(group)):
                    if (other_kind := self._kinds[other]) in _COMPANIONS:
                        metrics[other_kind] = found
                    elif is_gpu == (self._is_of_gpu or "gpu" in other.lower() or "vram" in other.lower()):
                        limit = "gpu_total_bytes" if is_gpu else "limit_bytes"
                        metrics[limit if other_kind == "limit" else "available_bytes"] = found
            if kind == "free":
                metrics["available_bytes"] = series
                series = series._replace(values=series.values.max() - series.values)
                self.notes.append(f"The log has only {heading}, so growth is counted from the most that was free.")
            elif (series.values > 0).sum() >= max(2, len(series.values) / 2):  # a reading of 0 is one that failed
                series = Series(series.times_s[series.values > 0], series.values[series.values > 0], series.resolution)
            if len(series.values) > 1:
                metrics["gpu_used_bytes" if is_gpu else "memory_bytes"] = series
                yield Track(", ".join(filter(None, (heading, group))), metrics)

    def _by_group(self, heading: str) -> dict[str, Series]:
        readings = self._log.columns[heading]
        values, step = self._values(heading, readings)
        times = np.array([self._seconds[reading.line] for reading in readings])
        rows: defaultdict[str, list[int]] = defaultdict(list)
        for row, group in enumerate(self._groups(readings, times)):
            rows[group].append(row)
        return {group: _in_order(times[chosen], values[chosen], step) for group, chosen in rows.items()}

    def _groups(self, readings: list[Reading], times: Floats) -> list[str]:
        """Return the GPU or process of each reading.

        Without an index, the GPUs of nvidia-smi are told apart by their place in each burst of rows.
        """
        gaps = np.diff(times)
        if self._is_of_gpu and not readings[0].group and len(gaps) > 2:
            begins = np.append(True, gaps > np.quantile(gaps, 0.95) / 4)
            places = np.arange(len(times)) - np.flatnonzero(begins)[np.cumsum(begins) - 1]
            if 1 < begins.sum() <= len(times) / 2 + 1 and places.max() < 16 and np.median(gaps[~begins[1:]]) < 0.2:
                return [f"index {place}" for place in places]
        return [reading.group for reading in readings]

    def _values(self, heading: str, readings: list[Reading]) -> tuple[Floats, float]:
        matches = []
        for reading in readings:
            if not (match := AMOUNT.fullmatch(reading.value)):
                raise Unclear(
                    f"has {reading.value!r} on line {reading.line}, which is not an amount. Correct it, or delete it."
                )
            matches.append(match)
        cells = [(reading.line, match[1]) for reading, match in zip(readings, matches, strict=True)]
        if self._kinds[heading] in _COMPANIONS and heading not in self.wanted:
            return np.array(self._numbers.read(cells, lambda values: max(values) < 1000)), 0
        own = [unit_bytes(match[2] or match[3] or "") for match in matches]
        usual = unit_bytes(self._hints.unit or "") or unit_in(heading) or self._implied_unit(heading, own)
        units = np.array([unit or usual or 1 for unit in own], np.float64)
        numbers = self._numbers.read(
            cells, lambda v: bool(_PLAUSIBLE_BYTES[0] <= (units * v).max() <= _PLAUSIBLE_BYTES[1])
        )
        if usual is None and None in own:
            line, text = cells[own.index(None)]
            if any(own) or max(numbers) < _SURELY_BYTES:
                raise Unclear(f"gives no unit for {text!r} on line {line}. Add --unit MB, or whichever it is.")
            self.notes.append(f"{heading} has no unit, and was read as bytes. If it is not, add --unit.")
        values = units * numbers
        if not 0 <= values.min() <= values.max() < _LARGEST:
            line, text = cells[int(values.argmin() if values.min() < 0 else values.argmax())]
            raise Unclear(f"has {text!r} on line {line}, which is no amount of memory. Correct it, or delete it.")
        is_unit_error = (
            (units[1:] != units[:-1]) & (np.abs(np.diff(np.log10(values + 1))) > _UNIT_ERROR_DIGITS) & (values[1:] > 0)
        )
        if is_unit_error[1:].any() and not any(reading.group for reading in readings):  # the first rise may be start-up
            reading = readings[2 + int(is_unit_error[1:].argmax())]
            raise Unclear(
                f"has {reading.value!r} on line {reading.line}, hundreds of times off the line before. Check its unit."
            )
        return values, step_of(numbers) * float(units.max())

    def _implied_unit(self, heading: str, own: list[int | None]) -> int | None:
        if "PDH-" in self._log.time_heading:
            return 1
        if heading.startswith("memory."):
            return 1 << 20
        return next(filter(None, own)) if len(set(own) - {None}) == 1 else None


def _in_order(times: Floats, values: Floats, step: float) -> Series:
    """Sort readings by time, averaging those at the same time, as from a clock that shows only minutes."""
    distinct, places = np.unique(times.round(6), return_inverse=True)
    return Series(distinct, np.bincount(places, values) / np.bincount(places), step)
