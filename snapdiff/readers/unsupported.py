"""Recognises files that people take for a heap snapshot, to say what each is and what to record instead."""

from __future__ import annotations

import re
from typing import NamedTuple

_HEAPSNAPSHOT = (
    "Take heap snapshots with v8.writeHeapSnapshot() in Node, or with Heap snapshot in Chrome's Memory panel."
)
_SNAP = "Capture .snap files with the Memory Profiler package (com.unity.memoryprofiler), in Unity 2018.3 or newer."
_RUN = "Run the program with snapdiff run."
_OTHER_RUNTIME = "snapdiff watch can still tell whether that process leaks."


class _Kind(NamedTuple):
    description: str
    advice: str
    suffixes: tuple[str, ...]
    start: bytes = b""  # a pattern for its first bytes, where the format has a mark


_KINDS = (
    _Kind(
        "a sampling heap profile of V8, which has call stacks but no objects",
        _HEAPSNAPSHOT,
        (".heapprofile",),
        rb'\s*\{\s*"head"\s*:\s*\{.*?"selfSize"',
    ),
    _Kind("a CPU profile of V8", _HEAPSNAPSHOT, (".cpuprofile",), rb'\s*\{\s*"nodes"\s*:\s*\[\s*\{.*?"callFrame"'),
    _Kind(
        "a heap snapshot in the format of JavaScriptCore, from Bun or Safari",
        "In Bun, take snapshots with v8.writeHeapSnapshot(). For a web page, take them in Chrome's Memory panel.",
        (),
        rb'\s*\{\s*"version"\s*:\s*\d+\s*,\s*"type"\s*:\s*"(Inspector|GCDebugging)"',
    ),
    _Kind("a heap snapshot of Firefox", "Take snapshots of the page in Chrome's Memory panel.", (".fxsnapshot",)),
    _Kind("a capture of Unity's old memory profiler", _SNAP, (".memsnap", ".memsnap2", ".memsnap3")),
    _Kind("a capture of memray", _RUN, (), rb"memray\0"),
    _Kind("a heap dump of Java or Android", _OTHER_RUNTIME, (".hprof",), rb"JAVA PROFILE "),
    _Kind("a heap dump of .NET", _OTHER_RUNTIME, (".gcdump",)),
    _Kind("a crash dump of Windows", _OTHER_RUNTIME, (), rb"MDMP"),
)


def explanation(path: str, start: bytes) -> str | None:
    """Return the line that says what a file is and what to record instead, or None if its kind is not known."""
    name, start = path.lower().removesuffix(".gz"), start.removeprefix(b"\xef\xbb\xbf")
    by_content = (kind for kind in _KINDS if kind.start and re.match(kind.start, start, re.DOTALL))
    kind = next(by_content, None) or next((kind for kind in _KINDS if name.endswith(kind.suffixes)), None)
    return f"{path} is {kind.description}. snapdiff does not read it. {kind.advice}" if kind else None
