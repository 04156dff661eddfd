"""The error rates of the rule for "keeps growing", on a seeded corpus of synthetic series."""

from collections import Counter

import pytest

from snapdiff.analysis.trend.timelines import judge_metric
from snapdiff.model.timeline import Series, Track
from tests.support.series import corpus


@pytest.fixture(scope="module")
def judged():
    def state(case):
        return judge_metric(Track("", {"memory": Series(case.times_s, case.values)}), "memory").state

    return [(case, state(case)) for case in corpus(seed=0)]


def shares(judged, is_chosen):
    """Return the shares of false all-clears among leaks, false alarms among the harmless, and suspects among all."""
    counts = Counter((case.leaks, state) for case, state in judged if is_chosen(case))
    leaking, harmless = (sum(n for (leaks, _), n in counts.items() if leaks == side) for side in (True, False))
    assert min(leaking, harmless) > 100
    suspects = counts[True, "undecided"] + counts[False, "undecided"]
    return counts[True, "levelled"] / leaking, counts[False, "growing"] / harmless, suspects / (leaking + harmless)


def test_error_rates_where_the_readings_resolve_the_shape(judged):
    cleared, alarms, suspects = shares(judged, lambda case: case.is_resolved and len(case.values) > 2)
    print(f"{cleared:.1%} false all-clears, {alarms:.1%} false alarms, {suspects:.1%} suspects")
    assert cleared <= 0.005 and alarms <= 0.025 and suspects <= 0.13


def test_error_rates_where_the_readings_are_too_few_for_the_shape(judged):
    cleared, alarms, suspects = shares(judged, lambda case: not case.is_resolved and len(case.values) > 2)
    print(f"{cleared:.1%} false all-clears, {alarms:.1%} false alarms, {suspects:.1%} suspects")
    assert cleared <= 0.12 and alarms <= 0.09 and suspects <= 0.28


def test_steady_leak_is_never_cleared_at_any_length_spacing_or_noise(judged):
    assert {state for case, state in judged if case.name == "steady"} == {"growing", "undecided"}


def test_two_readings_never_prove_a_leak(judged):
    assert {state for case, state in judged if len(case.values) == 2} == {"levelled", "undecided"}
