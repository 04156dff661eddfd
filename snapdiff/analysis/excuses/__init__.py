"""The reasons for which growth is not a leak. Each is a function that returns an excuse or None, and the first wins."""

from __future__ import annotations

from snapdiff.analysis.blame import Suspect
from snapdiff.analysis.excuses import artefacts, limits, turnover
from snapdiff.analysis.excuses.excuse import Excuse
from snapdiff.analysis.trend import Floors

_CHECKS = (
    artefacts.unrecorded,
    artefacts.footprint,
    limits.collectable,
    limits.bounded,
    limits.imported,
    limits.engine,
    artefacts.one_each,
    artefacts.larger_numbers,
    limits.swept,
    limits.statistics,
    artefacts.recycled,
    turnover.moved,
    turnover.replaced,
)


def excuse_of(suspect: Suspect, floors: Floors) -> Excuse | None:
    return next(filter(None, (check(suspect, floors) for check in _CHECKS)), None)
