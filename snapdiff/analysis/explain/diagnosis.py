"""The result of a recogniser, and the set of recognisers and advice for one runtime."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from snapdiff.analysis.explain.evidence import Evidence, Growing
from snapdiff.model.paths import HolderPath
from snapdiff.storage.schema import Frame


class Diagnosis(NamedTuple):
    """The kind, title and advice for one leak."""

    kind: str
    title: str
    advice: str
    lead: Growing | None = None  # the type to name first, if not the one that the generic rule chose
    details: tuple[str, ...] = ()
    is_held: bool = True  # or else the leak is that nothing holds them, and nothing frees them either
    site: Frame | None = None  # the site to name first
    is_running: bool = False  # so the interpreter holds parts of them, and there is nothing to cut there


Recogniser = Callable[[Evidence], Diagnosis | None]


class Runtime(NamedTuple):
    """The recognisers and the standing advice for one runtime."""

    recognisers: tuple[Recogniser, ...]  # the first that answers wins
    otherwise: Callable[[Evidence], Diagnosis]
    without_sites: str = ""  # continues a sentence that begins with the file's name
    blind_spots: str = ""  # what a clean result does not rule out
    native_title: str = "The process grows, and no object explains it"
    native_advice: str = "Look at native libraries and drivers."
    least_native_share: float = 0  # of the process's size, below which its growth is the usual drift
    commits_address_space: bool = False  # `committed_bytes` includes ranges that are only reserved, often by gigabytes
    slack_advice: str = ""
    can_fragment: bool = False  # whether growing slack is fragmentation, and not memory reserved on purpose
    known_holder: Callable[[HolderPath], Diagnosis | None] = lambda path: None  # one with its own remedy, leak or not
