"""The list of snapshot formats. To add one, write its reader in `readers/` and add a line here."""

from __future__ import annotations

from typing import NamedTuple


class Format(NamedTuple):
    """One format, with the modules that serve it. They are given by name, so each is imported only when needed."""

    reader: str  # the module in `readers/` that defines `READER`
    runtimes: tuple[str, ...]  # what that reader puts in `SnapshotInfo.runtime`
    advice: str = "generic"  # the module in `analysis/explain/recognisers/` that defines `RUNTIME`
    redaction: str = "base"  # the module in `redaction/policies/` that defines `POLICY`; `base` replaces every name
    magic: bytes = b""  # how all its files begin, which spares other files the import of its reader


# A file is offered to the readers in this order, so the format that accepts the most comes last.
FORMATS = [
    Format("snapdiff_file", ("cpython",), advice="cpython", redaction="cpython", magic=b"PK"),
    Format("unity", ("unity",), advice="unity", redaction="unity", magic=b"\xcd\xcd\xab\xae"),
    Format("v8", ("v8",), advice="javascript", redaction="v8"),
    Format("v8", ("bun",), advice="bun", redaction="v8"),
    Format("cuda", ("pytorch-cuda",), advice="cuda", redaction="cpython"),
    Format("tracemalloc_dump", ("tracemalloc",), advice="tracemalloc", redaction="cpython"),
    Format("type_totals", ("pympler", "objgraph"), advice="type_totals", redaction="cpython"),
]


def format_of(runtime: str) -> Format:
    """Return the format of a runtime. An unlisted one gets the defaults, never another runtime's advice or names."""
    return next((entry for entry in FORMATS if runtime in entry.runtimes), Format("", (runtime,)))
