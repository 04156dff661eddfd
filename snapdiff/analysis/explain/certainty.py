"""Says how sure a leak is, and chooses the doubt that a report gives for it."""

from __future__ import annotations

from snapdiff.analysis.detect.exemptions.bounded import waits_for_collector
from snapdiff.analysis.detect.hidden_entries import times_as_long
from snapdiff.analysis.detect.leaks import Leak
from snapdiff.analysis.detect.linked_entries import Linking
from snapdiff.analysis.explain.doubts import (
    UNTIL_A_COLLECTION,
    UNTIL_EXPIRY,
    UNTIL_FULL,
    UNTIL_THE_LARGEST,
    UNTIL_THE_LIMIT,
    UNTIL_THEY_ADD_UP,
    doubt_of,
    until_the_rest_are_dropped,
    until_the_table_fills,
)
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.analysis.trend.rule import worst
from snapdiff.analysis.trend.snapshots import Thresholds
from snapdiff.model.timeline import TrendFit


def fit_of(leak: Leak) -> TrendFit:
    """Return the more alarming of the fits of a leak's bytes and of its entries."""
    trends, usual = leak.growth.trends, Thresholds()
    return worst(trends.fit(leak.bytes, usual.bytes), trends.fit(leak.main.top_series, usual.objects))


def doubts_about(evidence: Evidence, fit: TrendFit) -> list[str]:
    """Return why a leak is not sure, and what would settle it."""
    if evidence.linking is Linking.BACKWARDS:
        return [UNTIL_FULL]
    if evidence.seems_limited:
        return [UNTIL_THE_LIMIT]
    if waits_for_collector(evidence.leak.main):
        return [UNTIL_A_COLLECTION]
    if share := evidence.share_beyond_limit:
        return [until_the_rest_are_dropped(share)]
    if evidence.counts_only_survivors:
        return [UNTIL_THEY_ADD_UP]
    if evidence.expired_by is not None:
        return [UNTIL_EXPIRY]
    if evidence.leak.main.is_rebuilt:
        return [UNTIL_THE_LARGEST]
    if evidence.leak.main.grows_in_size and (times := times_as_long(evidence.leak.growth, evidence.leak.main.tops)):
        return [until_the_table_fills(times, evidence.snapshot.about.runtime)]
    return [doubt_of(fit)] if len(evidence.leak.bytes) > 2 else []


def is_one_late_object(leak: Leak, fit: TrendFit, count_per_interval: float) -> bool:
    """Whether all that a timer saw is one object more at the last snapshot. That does not show that any stays."""
    is_late = round(count_per_interval * (len(leak.bytes) - 1)) == 1 and fit.shape == "jump"
    return bool(is_late and leak.growth.trends.is_by_timer and not (leak.is_sure or leak.main.grows_in_size))
