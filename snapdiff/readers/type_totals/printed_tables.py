"""Finds the tables that pympler and objgraph print, among whatever else was pasted or logged with them."""

from __future__ import annotations

import re
from typing import NamedTuple

from snapdiff.model.units import unit_bytes
from snapdiff.readers.common.files import text_of

# Only the digits of a count matter, however they are grouped.
_COUNT = r"-?\d{1,15}(?:[,.'_ \u00a0\u202f]\d{3}){0,4}"
_PYMPLER = re.compile(
    rf"\|?\s*(\S.*?)\s*\|\s*({_COUNT})\s*\|\s*(-?\d{{1,15}}(?:[.,]\d+)?)\s*([KMGT]?)i?B\s*\|?", re.I
).fullmatch
_OBJGRAPH = re.compile(rf"([^\W\d][\w.<>\[\]]*)\s+({_COUNT})(?:\s+\+\d+)?").fullmatch
_TITLE = re.compile(r"step|epoch|episode|iteration|iter|snapshot|round").fullmatch
_PASTED_ALONG = re.compile(r"\x1b\[[\d;]*m|\x00|^(?:```|//|# ).*", re.MULTILINE)
PYMPLER_HEADING = re.compile(r"types\W+# objects\W+total size").search
_RULER = re.compile(r"={5,} \| =+ \|").search
_LONGEST_LINE = 400
BUILT_IN = frozenset(
    ("dict", "list", "tuple", "set", "str", "int", "function", "cell", "type", "code", "weakref", "ReferenceType")
)


class Row(NamedTuple):
    name: str
    objects: int
    size_bytes: int | None


def decoded(data: bytes) -> str:
    """Decode text, and strip what pasting adds: colours, padding, comments and Markdown fences."""
    return _PASTED_ALONG.sub("", text_of(data))


def plain_name(name: str) -> str:
    """Return a type's bare name. Older versions of pympler write `<class 'dict`."""
    return re.sub(r"\A<(?:class|type) '(.*?)'?>?\Z", r"\1", name).removeprefix("builtins.")


def _row(line: str) -> Row | None:
    if len(line) > _LONGEST_LINE:
        return None
    if match := _PYMPLER(line):
        size_bytes = round(float(match[3].replace(",", ".")) * (unit_bytes(match[4]) or 1))  # its KB is 1,024 B
        return Row(plain_name(match[1]), int(re.sub(r"[^\d-]", "", match[2])), size_bytes)
    if match := _OBJGRAPH(line):
        return Row(plain_name(match[1]), int(re.sub(r"[^\d-]", "", match[2])), None)
    return None


def printed_tables(text: str) -> list[list[Row]]:
    """Return the tables in a text.

    A table ends at a line that is not a row of it. objgraph prints no heading, so its table also ends where a type
    repeats.
    """
    tables: list[list[Row]] = [[]]
    prefix = 0
    for line in filter(str.strip, text.splitlines()):
        if ruler := _RULER(line[:_LONGEST_LINE]):  # it shows how much a logger has put before each line
            prefix = ruler.start() if line[: ruler.start()].strip() else 0
        line = line[prefix:].strip()
        row, rows = _row(line), tables[-1]
        if row and rows and row.size_bytes is None and row.name in BUILT_IN and row.name in (old.name for old in rows):
            tables.append([])
        if row is None or (rows and (row.size_bytes is None) != (rows[-1].size_bytes is None)):
            tables.append([])
        if row:
            tables[-1].append(row)
    return list(filter(None, map(_without_titles, tables)))


def _without_titles(rows: list[Row]) -> list[Row]:
    """Drop the titles that were parsed as rows.

    A line such as "step 100" looks like a row of objgraph's, whose counts never rise.
    """
    if not rows or rows[0].size_bytes is not None:
        return rows
    falling = next((n for n in range(2, len(rows)) if rows[n].objects > rows[n - 1].objects), len(rows))
    if not any(row.name in BUILT_IN for row in rows[falling:]):
        rows = rows[:falling]
    if len(rows) > 1 and (_TITLE(rows[0].name) or (rows[0].objects < rows[1].objects and rows[0].name not in BUILT_IN)):
        rows = rows[1:]
    rows = rows[:-1] if rows and _TITLE(rows[-1].name) else rows
    return rows if looks_like_types([row.name for row in rows]) else []


def looks_like_types(names: list[str]) -> bool:
    """Return whether at least two of the names are those of built-in types."""
    return len(BUILT_IN.intersection(map(plain_name, names))) >= 2
