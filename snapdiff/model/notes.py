"""The notes of a report: what it says besides its findings. Code picks a note by its kind, never by its words."""

from __future__ import annotations

from typing import Literal, NamedTuple

from snapdiff.model.stacks import site_text
from snapdiff.storage.schema import Frame

NoteKind = Literal[
    "format",  # what the file's format can or cannot show
    "input",  # something about the chosen snapshots limits the answer
    "not-understood",  # why there is no verdict
    "slight",  # growth without a limit that costs too little to be a finding
    "limits",  # that each fit in memory, and together do not
    "undecided",  # what would settle a doubt
    "process-growth",  # why the process grows, although nothing leaks
    "address-space",  # it maps ever more, and does not use it
    "handles",  # it opens ever more files, sockets or threads
    "churn",
    "warm-up",
    "gpu",
    "out-of-memory",
    "forecast",
]


class ReportNote(NamedTuple):
    """A few sentences. An allocation site in them stays a `Frame`, so that redaction can replace its names."""

    kind: NoteKind
    parts: tuple[str | Frame, ...]

    def __str__(self) -> str:
        return "".join(part if isinstance(part, str) else site_text(part) for part in self.parts)


def note(kind: NoteKind, *parts: str | Frame) -> ReportNote:
    return ReportNote(kind, parts)
