"""The reasons for which growth is not a leak. Each check returns an exemption or None."""

from __future__ import annotations

from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.exemptions import artefacts, limits, turnover
from snapdiff.analysis.detect.exemptions.exemption import Exemption
from snapdiff.analysis.trend import Thresholds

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


def exemption_of(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Return the first exemption that applies to a suspect, or None."""
    return next(filter(None, (check(suspect, thresholds) for check in _CHECKS)), None)
