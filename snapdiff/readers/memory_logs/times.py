"""Turns clock times, dates and elapsed times, however they are written, into seconds."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from snapdiff.model.arrays import Floats
from snapdiff.readers.memory_logs.amounts import NUMBER, Numbers
from snapdiff.readers.memory_logs.hints import Unclear

_DAY_S = 86400
_LONGEST_LINE = 2000
_LARGEST = 1e19  # above Unix time in nanoseconds
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b\.?"
_YEAR = r"(?:[-, /]+(?P<{}>\d{{4}}|\d\d)(?![\d:]| ?[ap]m|[.,]?\d* ?[kmgt]i?b))?"
_DATE = re.compile(
    r"(?<![\d.:/])(?:(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)(?!\d)"
    r"|(?P<y1>20\d\d)(?P<m1>[01]\d)(?P<d1>[0-3]\d)(?=[T _-]\d\d:?\d\d)"
    r"|(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?:(?P=mark)(?P<y2>\d{4}|\d\d)(?!\d)|(?=\.?,? \d\d?:\d\d))"
    rf"|(?P<d3>\d\d?)(?:st|nd|rd|th)?[-. /]+(?P<m3>{_MONTH}){_YEAR.format('y3')}"
    rf"|\b(?P<m4>{_MONTH}) +(?P<d4>\d\d?)(?:st|nd|rd|th)?(?![\d:]){_YEAR.format('y4')})",
    re.IGNORECASE,
)
_CLOCK = re.compile(
    r"(?<![\d:.])(?:(?P<days>\d{1,4})(?: days?,? |d ))?(?P<hours>\d{1,3})"
    r"(?::(?P<minutes>\d\d)(?::(?P<seconds>\d\d(?:[.,]\d{1,9})?)|(?P<fraction>\.\d{1,9}))?(?!\d)|(?=\s?[ap]\.?m\b))"
    r"(?:\s?(?P<half>[ap])\.?m\b\.?)?(?:\s?(?P<offset>[+-][01]\d:?[0-5]\d)(?!\d| ?[kmgt]i?b)|Z\b)?",
    re.IGNORECASE,
)
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY = re.compile(rf"\bday ?(\d{{1,4}})\b|\b({'|'.join(_WEEKDAYS)})(?:s|nes|rs?|ur)?(?:day)?\b", re.IGNORECASE)
_BARE_CLOCK = re.compile(r"(?<=\d[T_ -])(\d\d)[-.]?([0-5]\d)[-.]?([0-5]\d)(?=Z?\Z)")
_AROUND_A_STAMP = re.compile(
    r"(?:[\s,.T_@()\[\]-]|\b(?:mon|tue|wed|thu|fri|sat|sun)\w*|(?-i:[A-Z]{3,4})|\d{4}|at|Uhr|Z)*", re.I
)
_UNITS_S = {
    r"ns|nanos?(?:econds?)?": 1e-9,
    r"us|micros?(?:econds?)?": 1e-6,
    r"ms|msecs?|millis?(?:econds?)?": 1e-3,
    r"s|secs?|seconds?|sekunden": 1,
    r"m|mins?|minutes?|minuten": 60,
    r"h|hrs?|hours?|stunden": 3600,
    r"d|days?": _DAY_S,
}
UNIT = "|".join(_UNITS_S)
_SPAN = re.compile(rf"(?<![\w.,])({NUMBER}) ?({UNIT})(?![a-z/])", re.IGNORECASE)
_SPANS = re.compile(rf"(?<![\w.,])(?:\d{{1,9}}(?:[.,]\d{{1,9}})? ?(?:{UNIT})(?![a-z/]) ?){{1,4}}", re.IGNORECASE)
_PLAIN = re.compile(NUMBER).fullmatch
_LEAP_YEAR = 2024  # stands in for one that is not given
_SPREADSHEET_DAYS = 42005, 51136  # the years 2015 to 2039, as a spreadsheet counts them


class _Stamp(NamedTuple):
    date: re.Match[str] | None
    clock: re.Match[str] | None
    day: re.Match[str] | None  # in place of a date


def _without(text: str, match: re.Match[str] | None) -> str:
    return f"{text[: match.start()]} {text[match.end() :]}" if match else text


def _stamp(text: str) -> tuple[_Stamp, str]:
    """Return the date, clock time and day found in a text, and the rest of the text."""
    date = _DATE.search(text)
    rest = _without(_BARE_CLOCK.sub(r"\1:\2:\3", text) if date else text, date)
    clock = _CLOCK.search(rest)
    rest = _without(rest, clock)
    if date:  # as `date` prints it, with the year last
        return _Stamp(date, clock, None), re.sub(r"\b[A-Z]{3,4} 20\d\d\s*\Z", "", rest)
    day = _DAY.search(rest)
    return _Stamp(None, clock, day), _without(rest, day)


def is_stamp(cell: str) -> bool:
    """Return whether a cell is a date or a clock time."""
    stamp, rest = _stamp(cell)
    return any(stamp) and bool(_AROUND_A_STAMP.fullmatch(rest))


def is_span(cell: str) -> bool:
    """Return whether a cell is a duration with units, such as 1h 30m."""
    return bool(_SPANS.fullmatch(cell))


def is_time(cell: str) -> bool:
    """Return whether a cell could be a time: a bare number, a duration, a date or a clock time."""
    return bool(_PLAIN(cell)) or is_span(cell) or is_stamp(cell)


def split_off_time(line: str, allows_spans: bool = True) -> tuple[str, str]:
    """Return the time within a line of free text, or "", and the rest of the line. A very long line is cut."""
    line = line[:_LONGEST_LINE]
    stamp, rest = _stamp(line)
    if any(stamp):
        return " ".join(part[0] for part in stamp if part), rest
    if not allows_spans:
        return "", line
    # "512M" is memory, and "5m" is time.
    match = next((span for span in _SPANS.finditer(line) if not span[0].rstrip().endswith("M")), None)
    match = match or re.search(
        r"(?:\A\W{0,3}|\b(?:t|time|elapsed) ?[=:] ?)(\d[\d.]{0,20})(?=\W|\Z)(?! ?[kmgt]?i?b\b)", line, re.I
    )
    return (match[match.lastindex or 0].strip(), _without(line, match)) if match else ("", line)


def _unit_s(word: str) -> float | None:
    return next((unit_s for names, unit_s in _UNITS_S.items() if re.fullmatch(names, word, re.IGNORECASE)), None)


def seconds_of(cells: Sequence[tuple[int, str]], heading: str, dates: str | None, numbers: Numbers) -> Floats:
    """Convert a column of times to seconds. `cells` are line numbers and texts, in the order of the file."""
    stamps = [_stamp(text)[0] for _, text in cells]
    if all(map(any, stamps)):
        return _stamped(cells, stamps, heading, dates)
    if any(map(any, stamps)):
        line, text = next(cell for cell, stamp in zip(cells, stamps, strict=True) if any(stamp) != any(stamps[0]))
        raise Unclear(f"mixes clock times with elapsed times, as {text!r} on line {line}. Write them all one way.")
    return _elapsed(cells, heading, numbers)


def _elapsed(cells: Sequence[tuple[int, str]], heading: str, numbers: Numbers) -> Floats:
    units = filter(
        None, map(_unit_s, re.findall(r"[A-Za-z][a-z]*|[A-Z]+", heading)[::-1] + re.findall("[a-zA-Z]+", heading))
    )
    unit_s = next(units, None)
    parts = [_SPAN.findall(re.sub(r"(?<=[a-zA-Z])(?=\d)", " ", text)) or [(text, "")] for _, text in cells]
    values = iter(numbers.read([(line, n) for (line, _), spans in zip(cells, parts, strict=True) for n, _ in spans]))
    times = np.array([sum(next(values) * (_unit_s(word) or unit_s or 1) for _, word in spans) for spans in parts])
    if np.abs(times).max() > _LARGEST:
        line, text = cells[int(np.abs(times).argmax())]
        raise Unclear(f"has {text!r} on line {line}, which is not a time. Correct it, or delete the line.")
    if unit_s is None and times.min() >= 1e11:  # Unix time, in milliseconds or finer
        return np.asarray(times / 1000 ** np.floor(np.log10(times.min()) / 3 - 2.7))
    is_in_range = _SPREADSHEET_DAYS[0] <= times.min() and times.max() <= _SPREADSHEET_DAYS[1]
    is_a_date = re.search("dat|day", heading, re.IGNORECASE) or (np.ptp(times) < 400 and (times % 1).any())
    if unit_s is None and is_in_range and is_a_date and not re.search("elapsed|uptime|mono", heading, re.IGNORECASE):
        return np.asarray(times * _DAY_S)
    return times


def _stamped(cells: Sequence[tuple[int, str]], stamps: list[_Stamp], heading: str, dates: str | None) -> Floats:
    orders = [dates] if dates else _date_orders(stamps, heading)
    is_stopwatch = bool(re.search(r"(?<!h:)\bm+(in)?:s", heading, re.IGNORECASE)) or _gains_hours(stamps)
    clocks = [_clock_s(cell, stamp.clock, is_stopwatch) for cell, stamp in zip(cells, stamps, strict=True)]
    readings, faults = [], []
    for order in orders:
        try:
            days = [_day(cell, stamp.date, order) for cell, stamp in zip(cells, stamps, strict=True)]
        except Unclear as fault:
            faults.append(fault)
            continue
        if any(stamp.day for stamp in stamps):
            return _running(_counted_days(stamps), clocks, stamps)
        forward = _running(days, clocks, stamps)
        backward = _running(days[::-1], clocks[::-1], stamps[::-1])[::-1]
        readings.append(min(forward, backward, key=lambda times: float(np.ptp(times))))
    if not readings:
        raise faults[0]
    readings = [times for times in readings if (np.diff(times) >= 0).all() or (np.diff(times) <= 0).all()] or readings
    if len(readings) > 1 and not np.allclose(*(times - times[0] for times in readings)):
        line, text = cells[int(np.argmax(readings[0] - readings[0][0] != readings[1] - readings[1][0]))]
        raise Unclear(
            f"has dates such as {text!r} on line {line}, where day or month may come first. Add --dates dmy or "
            "--dates mdy."
        )
    return readings[0]


def _date_orders(stamps: list[_Stamp], heading: str) -> list[str]:
    """Return the orders of day and month that the dates could have."""
    marks = {stamp.date["mark"] for stamp in stamps if stamp.date} - {None}
    if "PDH-" in heading or not marks:
        return ["mdy"]
    return ["dmy"] if marks == {"."} else ["mdy", "dmy"]


def _gains_hours(stamps: list[_Stamp]) -> bool:
    """Return whether the times go from 45:00 to 1:00:00, as a stopwatch shows them."""
    clocks = [stamp.clock for stamp in stamps if stamp.clock and not stamp.date and not stamp.clock["half"]]
    first = next((at for at, clock in enumerate(clocks) if clock["seconds"]), 0)
    return first > 0 and clocks[first]["hours"] in ("1", "01") and all(clock["seconds"] for clock in clocks[first:])


def _counted_days(stamps: list[_Stamp]) -> list[int | None]:
    """Return each stamp's day number, if it has one. A weekday means the next day of that name."""
    days: list[int | None] = []
    day = 0
    for stamp in stamps:
        if stamp.day:
            day = int(stamp.day[1]) if stamp.day[1] else day + (_WEEKDAYS.index(stamp.day[2].lower()) - day) % 7
        days.append(day if stamp.day else None)
    return days


def _running(days: list[int | None], clocks: list[float], stamps: list[_Stamp]) -> Floats:
    """Combine days and clock times into seconds.

    A time without a date follows the one before it, past midnight if need be, and so does a date without a year.
    """
    times: list[float] = []
    day = years_s = 0
    is_twelve_hour = _is_twelve_hour(stamps)
    for own_day, clock_s, stamp in zip(days, clocks, stamps, strict=True):
        if own_day is not None:
            day = own_day
            has_year = stamp.date and any(stamp.date[name] for name in ("y", "y1", "y2", "y3", "y4"))
            if not has_year and times and day * _DAY_S + years_s < times[-1] - 300 * _DAY_S:
                years_s += 366 * _DAY_S
        elif times and day * _DAY_S + years_s + clock_s < times[-1]:
            is_half_day = stamp.clock and not stamp.clock["half"] and 1 <= int(stamp.clock["hours"]) <= 12
            if is_half_day and is_twelve_hour and day * _DAY_S + years_s + clock_s + _DAY_S // 2 >= times[-1]:
                years_s += _DAY_S // 2
            else:
                day += 1
        elif not times:
            day = next((known for known in days if known is not None), 0)
        times.append(day * _DAY_S + years_s + clock_s)
    return np.array(times)


def _is_twelve_hour(stamps: list[_Stamp]) -> bool:
    """Return whether the times may go from 12:30 to 1:00, as when people leave out PM."""
    hours = {stamp.clock["hours"] for stamp in stamps if stamp.clock}
    return all(1 <= int(hour) <= 12 and not hour.startswith("0") for hour in hours)


def _day(cell: tuple[int, str], date: re.Match[str] | None, order: str) -> int | None:
    if date is None:
        return None
    year, month, day = (next(filter(None, map(date.groupdict().get, (n, *(n + k for k in "1234")))), "") for n in "ymd")
    if date["first"]:
        day, month = (date["first"], date["second"]) if order == "dmy" else (date["second"], date["first"])
    try:
        number = int(month) if month.isdecimal() else _MONTHS.index(month[:3].lower()) + 1
        return datetime.date(int(year or _LEAP_YEAR) + 2000 * (len(year) == 2), number, int(day)).toordinal()
    except ValueError:
        raise Unclear(
            f"has {cell[1]!r} on line {cell[0]}, which is no date in the order of the others. Correct it."
        ) from None


def _clock_s(cell: tuple[int, str], clock: re.Match[str] | None, is_stopwatch: bool) -> float:
    if clock is None:
        return 0
    hours, minutes = int(clock["hours"]), int(clock["minutes"] or 0)
    if minutes > 59 or (clock["half"] and not 1 <= hours <= 12):
        raise Unclear(f"has {cell[1]!r} on line {cell[0]}, which is no time of day. Correct it.")
    if not clock["seconds"] and (clock["fraction"] or is_stopwatch):
        return 60 * hours + minutes + float(clock["fraction"] or 0)
    if clock["half"]:
        hours = hours % 12 + 12 * (clock["half"].lower() == "p")
    if offset := clock["offset"]:
        minutes -= int(f"{offset[0]}1") * (60 * int(offset[1:3]) + int(offset[-2:]))
    return (
        _DAY_S * int(clock["days"] or 0)
        + 3600 * hours
        + 60 * minutes
        + float((clock["seconds"] or "0").replace(",", "."))
    )
