"""Reads pympler's summaries and objgraph's counts: as JSON, as pickles, or as the tables that they print."""

from __future__ import annotations

import dataclasses
import json
import re
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from snapdiff.errors import SnapdiffError
from snapdiff.model.notes import note
from snapdiff.model.snapshot import Loader, Snapshot, SnapshotInfo
from snapdiff.readers.common import pickles
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.common.files import start_of, whole_text
from snapdiff.readers.common.limits import NAME_LENGTH
from snapdiff.readers.common.reader import CutOff, Damaged, Reader, require
from snapdiff.readers.type_totals.printed_tables import (
    BUILT_IN,
    PYMPLER_HEADING,
    Row,
    decoded,
    looks_like_types,
    plain_name,
    printed_tables,
)
from snapdiff.storage.schema import Origin, Root, Trait, TypeInfo

_TEXT, _NUMBER = r'"(?:[^"\\]|\\.)*"', r'"?[\w./+-]+"?'
_JSON_ROW = re.compile(rf"\s*\[\s*\[\s*{_TEXT}\s*,\s*{_NUMBER}\s*,\s*{_NUMBER}\s*\]").match
_JSON_COUNT = re.compile(rf"\s*(?:\{{\s*{_TEXT}\s*:|\[\s*\[\s*{_TEXT}\s*,)\s*{_NUMBER}\s*[,\]]").match
_OWN_OUTPUT = re.compile(r'\s*\{\s*"schema":').match  # the JSON of `show` begins with a number, and names types
_PLUMBING = BUILT_IN | {"float", "bytes", "frozenset", "method", "builtin_function_or_method", "bytearray"}
_FEWEST_OF_A_WHOLE_HEAP = 60  # types
_USUAL_SUMMARY_ROWS = 5000
_STRAY_OBJECTS = 100  # of a built-in type, that taking and saving the counts may leave
_LARGEST = 1 << 50
_NOTES = {
    "pympler": "A pympler summary has no references and no sites, so no holder or line is named.",
    "objgraph": "objgraph's counts have no sizes, references or sites, and leave out strings, numbers and arrays.",
}


def _recognises(start: bytes) -> bool:
    if values := pickles.leading_values(start):
        kinds = [type(value) for value in values[:4]]
        return kinds[:3] == [str, int, int] or (kinds == [str, int] * 2 and _are_types(list(map(str, values))))
    text = decoded(start)
    if _OWN_OUTPUT(text):
        return False
    if _JSON_COUNT(text):
        return bool(_JSON_ROW(text)) or _are_types(re.findall(r'"([^"]*)"', text))
    return bool(PYMPLER_HEADING(text) or printed_tables(text))


def _are_types(names: list[str]) -> bool:
    """Return whether names look like those of types.

    Sorted by name, the first few thousand bytes may have only classes and no built-in type.
    """
    classes = sum(bool(re.fullmatch(r"[\w.]*[A-Z][a-z]\w*", name)) for name in names)
    return looks_like_types(names) or classes >= _FEWEST_OF_A_WHOLE_HEAP


def _tables(path: str) -> list[list[Row]]:
    if pickles.leading_values(start_of(path)):
        return [_rows(pickles.load(path))]
    text = decoded(whole_text(path))
    if not _JSON_COUNT(text):
        tables = printed_tables(text)
        require(tables, "it has no rows as pympler prints them, such as `dict | 120 | 1.50 MB`")
        return tables
    try:
        return [_rows(json.loads(text))]
    except json.JSONDecodeError as error:
        if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
            raise CutOff("its JSON has no end") from None
        raise Damaged(f"it is not valid JSON at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError):
        raise Damaged("it is not valid JSON") from None


def _rows(data: Any) -> list[Row]:
    with pickles.expecting_shape("a summary"):
        rows = list(data.items() if type(data) is dict else data)
        require(rows and {len(row) for row in rows} in ({2}, {3}), "its rows differ in length")
        for name, *metrics in rows:
            require(type(name) is str, "a row has no name")
            texts = [str(metric)[:NAME_LENGTH] if type(metric) in (str, int, float) else "" for metric in metrics]
            require(
                all(text.lstrip("-").removesuffix(".0").isdecimal() for text in texts),
                f"the row {name[:58]!r} has a figure that is no whole number",
            )
        return [
            Row(plain_name(name[:NAME_LENGTH]), int(float(count)), int(float(size[0])) if size else None)
            for name, count, *size in rows
        ]


def _snapshot(path: str, rows: list[Row]) -> Snapshot:
    if any(row.objects < 0 or (row.size_bytes or 0) < 0 for row in rows):
        raise SnapdiffError(f"{path} has negative figures, so it is already a diff. Save the summaries themselves.")
    counts: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for name, count, size_bytes in rows:
        require(max(count, size_bytes or 0) < _LARGEST, "its figures are not real")
        counts[name] += count
        sizes[name] += size_bytes or 0
    builder = Builder()
    types = [builder.types[_info(name)] for name in counts]
    objects = builder.add(np.arange(len(counts)), types, [sizes[name] for name in counts])
    builder.root(objects, [builder.label(name) for name in counts], Root.USER)

    tool = "objgraph" if rows[0].size_bytes is None else "pympler"
    report_notes = [f"{_NOTES[tool]} snapdiff.capture() records them all."]
    about = SnapshotInfo(path, tool, has_graph=False, has_ids=False)
    is_partial = len(rows) < _FEWEST_OF_A_WHOLE_HEAP and min(counts.values()) > 1
    if is_partial:
        about = about._replace(cutoff=(min(counts.values()), 0) if tool == "objgraph" else (0, min(sizes.values())))
        report_notes.append(
            "Only the largest types are listed, and one that is missing counts as 0. Print with a higher limit."
        )
    footprint = dict.fromkeys(BUILT_IN, _STRAY_OBJECTS)
    if tool == "pympler":  # each of its rows is a list, a name and two numbers, and there is one for each function
        kept = (counts["code"] or _USUAL_SUMMARY_ROWS) if is_partial else len(rows)
        footprint |= dict.fromkeys(("list", "str", "int"), kept)
    about = about._replace(footprint=tuple(sorted(footprint.items())))
    return builder.finish(
        about._replace(report_notes=tuple(note("format", text) for text in report_notes)),
        counts=np.array([counts[name] for name in counts]),
    )


def _info(name: str) -> TypeInfo:
    if name in _PLUMBING or name.startswith(("function (", "frame (")):
        return TypeInfo(name, origin=Origin.RUNTIME, traits=int(Trait.PLUMBING))
    return TypeInfo(name)


def _read(path: str) -> Snapshot:
    tables = _tables(path)
    snapshot = _snapshot(path, tables[-1])
    if len(tables) > 1:
        warning = f"holds {len(tables)} tables, and the last is used. Diff it alone to compare them all."
        return dataclasses.replace(snapshot, about=snapshot.about._replace(warnings=(warning,)))
    return snapshot


def _read_series(path: str) -> list[Loader]:
    tables = _tables(path)
    alike = [rows for rows in tables if (rows[0].size_bytes is None) == (tables[-1][0].size_bytes is None)]
    snapshots = [_snapshot(path, rows) for rows in alike]
    return [partial(snapshots.__getitem__, number) for number in range(len(alike))] if len(alike) > 1 else []


READER = Reader(_recognises, lambda path: _read(path).about, _read, _read_series, is_log=True)
