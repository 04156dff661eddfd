"""When snapshots fall due, on a simulated clock."""

from itertools import pairwise

import pytest

from snapdiff.inprocess.scheduler.schedule import EventSchedule

MB = 1_000_000


def simulate(seconds, used=lambda t: 50 * MB, pause_s=0.01, cost_s=0.2, limit=float("inf"), importing_s=0, run_age_s=0):
    """Return the time and the trigger of each snapshot."""
    now, taken = 0.0, []
    schedule = EventSchedule(now, run_age_s, used(0), limit - used(0))
    while now < seconds:
        if trigger := schedule.trigger(now, used(now), int(min(now, importing_s)), now < importing_s):
            taken.append((now, trigger))
            schedule.taken(now, now + pause_s, now + cost_s, used(now), limit - used(now))
            now += cost_s
        now += max(schedule.pause_s(now), now / 1000)
    return taken


def test_job_of_five_seconds_gets_enough_for_a_verdict():
    assert len(simulate(5)) >= 5


@pytest.mark.parametrize("cost_s", [0.2, 5, 60])
def test_job_of_five_days_stays_within_its_budget_of_time(cost_s):
    taken = simulate(5 * 86400, pause_s=cost_s, cost_s=cost_s)
    assert len(taken) > 40 and len(taken) * cost_s < 0.01 * 5 * 86400


def test_program_that_each_capture_stops_runs_for_most_of_the_time():
    taken = simulate(60, pause_s=2, cost_s=2)
    assert len(taken) > 3 and min(after[0] - before[0] for before, after in pairwise(taken)) >= 8


def test_spike_gets_a_snapshot_and_one_after_it_and_a_sawtooth_gets_no_more():
    taken = simulate(2000, lambda t: (100 + 900 * (t > 1000 and t % 20 < 5)) * MB)
    early = [(at, trigger) for at, trigger in taken if trigger != "time"]
    assert early == [(pytest.approx(1001, abs=2), "growth"), (pytest.approx(1006, abs=2), "fall")]


def test_snapshot_is_taken_shortly_before_the_limit():
    """The last tenth is too little growth to count by itself, and too little time."""
    used = lambda t: (1000 + 10 * max(t - 1000, 0)) * MB  # noqa: E731
    at, trigger = simulate(1010, used, limit=1100 * MB)[-1]
    assert trigger == "limit" and 1050 * MB <= used(at) < 1100 * MB


def test_first_snapshot_waits_for_the_imports_but_not_for_ever():
    assert 8 <= simulate(60, importing_s=8)[0][0] < 9
    assert simulate(600, importing_s=600)[0][0] < 31


def test_program_that_keeps_loading_plugins_is_not_taken_for_one_that_starts_up():
    schedule = EventSchedule(0, 0, MB, float("inf"))
    triggers = [schedule.trigger(look / 50, MB, look, look % 10 == 0) for look in range(50)]
    assert "time" in triggers


def test_worker_that_starts_late_in_a_run_takes_few():
    assert len(simulate(20, run_age_s=3600)) == 0 < len(simulate(40, run_age_s=3600))
