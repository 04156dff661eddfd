"""The reasons for which growth is not a leak. Each needs evidence in the snapshots, and none goes by a user's name.

There are three kinds: something bounds the growth, the total is conserved, or the measurement made it.
"""

from __future__ import annotations

from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.exemptions import bounded, conserved, imports, measurement
from snapdiff.analysis.detect.exemptions.exemption import Exemption
from snapdiff.analysis.trend.snapshots import Thresholds
from snapdiff.analysis.trend.snapshots import per_interval as per_interval

_CHECKS = (
    measurement.unrecorded,
    measurement.footprint,
    measurement.sampling_error,
    measurement.caught_in_a_call,
    measurement.newly_named,
    bounded.collectable,
    bounded.declared,
    bounded.finalizers,
    imports.imported,
    imports.loaded_late,
    bounded.engine,
    bounded.pool_records,
    bounded.one_each,
    conserved.larger_numbers,
    bounded.swept,
    bounded.recycled,
    conserved.no_larger,
    conserved.moved,
    conserved.with_their_holders,
    conserved.replaced,
    conserved.in_flight,
    conserved.in_flight_on_gpu,
)
# These say that the objects only come and go, which survivors disprove.
_OF_CHURN = (conserved.no_larger, conserved.replaced, conserved.in_flight, conserved.in_flight_on_gpu)


def exemption_of(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Return the first exemption that applies to a suspect, or None."""
    checks = (check for check in _CHECKS if not (check in _OF_CHURN and suspect.has_survivors))
    return next(filter(None, (check(suspect, thresholds) for check in checks)), None)
