"""Reads logs with columns: CSV, TSV, Markdown and aligned text.

They may come from a spreadsheet, Performance Monitor or nvidia-smi.
"""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable
from itertools import zip_longest

from snapdiff.readers.memory_logs import times
from snapdiff.readers.memory_logs.amounts import AMOUNT, unit_bytes
from snapdiff.readers.memory_logs.headings import IS_GROUP, IS_TIME, kind_of
from snapdiff.readers.memory_logs.hints import Unclear
from snapdiff.readers.memory_logs.log import Log, Reading, is_interleaved

Row = tuple[int, list[str]]

_DELIMITERS = ("\t", ";", "|", ",", "  ", " ")
_LONGEST_CELL = 300
_SAMPLE = 200
_MOST = 0.6


def read(lines: list[str]) -> Log | None:
    """Return the readings in the lines, or None if they are not a table."""
    for delimiter in _DELIMITERS:
        if _log(_rows(lines[:_SAMPLE], delimiter), delimiter, is_sample=True):
            return _log(_rows(lines, delimiter), delimiter, is_sample=False)
    return None


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            if delimiter.startswith(" "):
                cells = re.split(f"{delimiter}+", line.strip().removeprefix("# "))
            else:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error:
            continue
        if any(cells := [cell.strip().removeprefix("'")[:_LONGEST_CELL] for cell in cells]):
            rows.append((number, cells))
    return rows


def _is_value(cell: str) -> bool:
    return bool(AMOUNT.fullmatch(cell)) or times.is_time(cell)


def _may_be_value(cell: str) -> bool:
    return bool(re.search(r"\d", cell)) or times.is_stamp(cell)


def _is_data(cells: list[str]) -> bool:
    return sum(map(_is_value, filter(None, cells))) >= 2


def _headings(above: list[Row], width: int) -> list[str]:
    """Return the column headings from the rows above the data.

    Titles are skipped, and a row of units belongs to the row above it.
    """
    rows = [cells for _, cells in above if any(map(str.isalpha, "".join(cells))) and (len(cells) > 1 or width < 2)]
    rows = [cells for cells in rows if sum(map(bool, cells)) > 1 and not any(map(times.is_stamp, cells))] or rows[-1:]
    if len(rows) > 1:
        words = [cell.strip("()[]") for cell in rows[-1] if cell]
        if any(map(unit_bytes, words)) and all(len(word) <= 8 and kind_of(word) != "memory" for word in words):
            return [f"{name} ({unit.strip('()[]')})" for name, unit in zip_longest(*rows[-2:], fillvalue="")]
    return [cell.removeprefix("#").strip() for cell in rows[-1]] if rows else []


def _log(rows: list[Row], delimiter: str, is_sample: bool) -> Log | None:
    widths = Counter(len(cells) for _, cells in rows[:_SAMPLE] if _is_data(cells))
    if not widths or (delimiter.startswith(" ") and widths.most_common(1)[0][1] < _MOST * len(rows[:_SAMPLE])):
        return None
    width = widths.most_common(1)[0][0]
    first = next(at for at, (_, cells) in enumerate(rows) if _is_data(cells) and (len(cells) >= width or width > 2))
    # The first rows may have a time and no reading yet, as Performance Monitor's do.
    while first and (cells := rows[first - 1][1]) and times.is_time(cells[0]) and len(cells) == width:
        first -= 1
    headings = _headings(rows[:first], width)
    if delimiter.startswith(" ") and len(headings) != width:
        return None  # without a heading for each, words between the numbers say what they are
    width = max(width, len(headings))
    body = [(number, cells + [""] * (width - len(cells))) for number, cells in rows[first:]]
    columns = [[cells[at] for _, cells in body[:_SAMPLE] if _may_be_value(cells[at])] for at in range(width)]
    names = [name or f"column {at + 1}" for at, name in zip_longest(range(width), headings)]

    timed = _time_columns(names, columns, bool(headings))
    valued = [at for at, cells in enumerate(columns) if at not in timed and _mostly(AMOUNT.fullmatch, cells)]
    if not timed and headings and any(kind_of(names[at]) in ("memory", "private", "gpu") for at in valued):
        raise Unclear(
            f"has no column of times among {', '.join(names[:8])}. Name one 'time' or 'seconds'; "
            "for nvidia-smi, add timestamp to --query-gpu."
        )
    if not timed or not valued or is_sample:
        return Log({}) if timed and valued else None

    grouped = next((at for at in range(width) if at not in timed and _is_group(names[at], body, at, timed[-1])), None)
    log = Log({}, " ".join(names[at] for at in timed), delimiter)
    keys = {at: names[at] if names.index(names[at]) == at else f"{names[at]} #{at + 1}" for at in valued}
    for number, cells in body:
        time = " ".join("day " * (at != timed[-1] and cells[at].isdecimal()) + cells[at] for at in timed).strip()
        if (headings and cells[: len(headings)] == headings) or time.startswith("#") or not re.search(r"\d", time):
            continue
        if not times.is_time(time):
            if any(_is_value(cells[at]) for at in valued) and number != body[-1][0]:
                raise Unclear(f"has {time!r} on line {number}, which is not a time. Correct it, or delete the line.")
            continue
        if delimiter == "," and headings and any(map(_is_value, cells[len(headings) :])):
            raise Unclear(
                f"has more cells on line {number} than it has headings, so a comma there may be part of a number. "
                "Put such numbers in quotes, or separate the columns with semicolons."
            )
        for at in valued:
            if re.search(r"\d", cells[at]) and not cells[at].startswith("#"):
                reading = Reading(
                    number, time, cells[at], "" if grouped is None else f"{names[grouped]} {cells[grouped]}"
                )
                log.columns.setdefault(keys[at], []).append(reading)
    return log


def _mostly(test: Callable[[str], object], cells: list[str]) -> bool:
    return bool(cells) and sum(bool(test(cell)) for cell in cells) >= _MOST * len(cells)


def _time_columns(names: list[str], columns: list[list[str]], has_headings: bool) -> list[int]:
    """Return the column of times, or two columns where the date and the time of day are apart."""
    stamped = [at for at, cells in enumerate(columns) if _mostly(times.is_stamp, cells)]
    if stamped:
        has_clock = [at for at in stamped if ":" in columns[at][0]]
        if days := [at for at, name in enumerate(names) if name.lower() == "day" and at not in stamped and columns[at]]:
            return [days[0], stamped[0]]
        is_split = len(stamped) > 1 and len(has_clock) == len(stamped) - 1
        return [next(at for at in stamped if at not in has_clock), has_clock[0]] if is_split else stamped[:1]
    numeric = [at for at, cells in enumerate(columns) if _mostly(times.is_time, cells)]
    named = [
        at
        for at in numeric
        if IS_TIME(names[at])
        or re.fullmatch(rf"(?:\w+[_ (\[]+)?(?:{times.UNIT})[)\]]?", names[at], re.IGNORECASE)
        or (names[at].lower() in ("epoch", "unix") and len(columns[at][0]) >= 10)
        or (kind_of(names[at]) == "unnamed" and _mostly(times.is_span, columns[at]))
    ]
    # The time that each step took is no clock.
    named.sort(key=lambda at: not _ascends(columns[at]))
    return named[:1] or ([] if has_headings else [at for at in numeric if at == 0])


def _ascends(cells: list[str]) -> bool:
    keys = [(len(whole), whole, part) for whole, _, part in (cell.replace(",", ".").partition(".") for cell in cells)]
    return keys == sorted(keys) and keys[0] != keys[-1]


def _is_group(name: str, body: list[Row], at: int, time_at: int) -> bool:
    """Return whether a column names each row's process or GPU.

    Either its heading says so, or it has words that tell apart rows of the same time.
    """
    values, row_times = ([cells[column] for _, cells in body[:_SAMPLE]] for column in (at, time_at))
    tells_apart = not any(map(_is_value, values)) and len(set(row_times)) < len(
        set(zip(row_times, values, strict=True))
    )
    return bool(IS_GROUP(name) or tells_apart) and is_interleaved(values)
