"""The result of `compare`. Field names are the keys of the JSON output."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from snapdiff.model.report import Finding
from snapdiff.model.serialize import PRIVATE
from snapdiff.model.verdicts import Verdict


@dataclass(frozen=True)
class Run:
    """One side of a comparison."""

    source: str
    verdict: Verdict
    snapshots: int
    elapsed_s: float | None
    process_bytes_per_second: float | None


@dataclass(frozen=True)
class Comparison:
    """What a change did to the leaks of a program."""

    verdict: Literal["fixed", "not-fixed", "inconclusive", "no-leak"]
    fixed: list[Finding]  # as they were before
    remaining: list[Finding]  # as they are now
    new: list[Finding]
    inconclusive: list[Finding]  # not seen again, in a run too short to show them
    bytes_per_second_before: dict[str, float | None]  # by the id of each remaining finding
    before: Run
    after: Run
    notes: list[str]
    warnings: list[str]
    _fails: bool = field(default=False, repr=False, compare=False, metadata=PRIVATE)  # under --fail-on-leak
