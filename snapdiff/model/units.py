"""Writes sizes, counts and durations as people read them, and parses sizes."""

from __future__ import annotations

import re

SIZE_UNIT = r"(?:kilo|mega|giga|tera|[kmgt]i?) ?(?:bytes?|b|o)|bytes?|gigs?|megs?|[kmgt]i?|b"


def size(size_bytes: float, signed: bool = False) -> str:
    sign = "-" if size_bytes < 0 else "+" if signed and size_bytes else ""
    value = abs(size_bytes)
    if value < 999.5:
        return f"{sign}{value:.0f} B"
    for unit in ("kB", "MB", "GB", "TB"):
        value /= 1000
        if value < 999.95 or unit == "TB":
            break
    return f"{sign}{value:,.1f} {unit}"


def change(count: float) -> str:
    return "0" if not count else f"{count:+,.0f}" if abs(count) >= 10 or count == int(count) else f"{count:+.1f}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    if seconds >= 3 * 86400:
        return f"{seconds / 86400:,.0f} days"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def without_templates(type_name: str) -> str:
    """Leave out the arguments of a C++ template if they are long. They can fill a screen."""
    return re.sub(r"\A(\w+::[\w:]+)<.{80,}", r"\1<...>", type_name)


def short_name(type_name: str) -> str:
    """Return a type's name without namespaces, also in the arguments of a generic type."""
    return re.sub(r"(?:[\w$]+|<\w+>)\.(?=[^\W\d]|<)", "", without_templates(type_name))


def speed(bytes_per_second: float, signed: bool = True, error: float | None = None) -> str:
    """Write a rate of growth by the hour, or by the minute or the second where it is fast."""
    pace = abs(bytes_per_second)
    unit_s, unit = (1, "a second") if pace >= 1e8 else (60, "a minute") if pace >= 1e6 else (3600, "an hour")
    doubt = "" if error is None else f" +/- {size(error * unit_s)}"
    return f"{size(bytes_per_second * unit_s, signed)}{doubt} {unit}"


def unit_bytes(word: str) -> int | None:
    """Return the bytes in a unit, or None if the word is not a unit.

    kB, MB and GB count in thousands. KiB, and the bare K, M and G of top and Task Manager, count in 1,024s.
    """
    if not re.fullmatch(SIZE_UNIT, word := word.lower()):
        return None
    base = 1024 if len(word) == 1 or (word[1] == "i" and not word.startswith(("kilo", "gig"))) else 1000
    return int(base ** "bkmgt".index(word[0]))


def parse_size(text: str) -> int | None:
    """Return the bytes in a text such as `500MB` or `1.5 GiB`, or None if it is no size."""
    match = re.fullmatch(rf"(\d{{1,15}}\.?\d{{0,9}}) ?({SIZE_UNIT})?", text.strip().lower())
    return int(float(match[1]) * (unit_bytes(match[2] or "") or 1)) if match else None
