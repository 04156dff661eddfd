"""Which of the snapshots that follow events are judged. The heaps are synthetic."""

import pytest

import snapdiff
from tests.support.heaps import Heap

TIMES = (1, 2, 3, 4.2, 5.7, 7.7, 10.4, 14, 18.7, 25)


def run_of(folder, rows):
    """Write a snapshot for each time, count, trigger and share of the CPU, and return the report."""
    for number, (time_s, count, trigger, cpu_share) in enumerate(rows):
        heap = Heap()
        heap.add_list("items", "Item", int(count), 1000)
        facts = {"taken_at": 1000 + time_s, "trigger": trigger, "every_s": 1, "cpu_share": cpu_share}
        facts["figures"] = {"resident_bytes": 20_000_000 + 1000 * int(count)}
        heap.write(folder / f"{number}.snapdiff", **facts)
    return snapdiff.diff(folder)


def test_start_up_is_left_out_of_the_rate_and_the_tables(tmp_path):
    report = run_of(tmp_path, [(t, 2000 * min(t, 4) + 50 * t, "time", 1) for t in TIMES])
    (leak,) = report.findings
    assert leak.bytes_per_second == pytest.approx(50_400, rel=0.02)
    assert report.growth["type"][0].count_before > 8000


def test_start_up_alone_is_no_leak(tmp_path):
    assert run_of(tmp_path, [(t, 2000 * min(t, 4), "time", 1) for t in TIMES]).verdict == "no-leak"


def test_load_before_a_long_idle_spell_is_no_start_up(tmp_path):
    times = (*TIMES, 33, 44, 59, 79, 105, 140)
    report = run_of(tmp_path, [(t, 200 * min(t, 25), "time", 1 if t <= 25 else 0.001) for t in times])
    assert report.verdict == "leak"


@pytest.mark.parametrize(("running", "verdict"), [(2, "suspect"), (3, "leak"), (8, "leak")])
def test_snapshot_at_exit_never_clears_what_main_held(tmp_path, running, verdict):
    rows = [(t, 500 * t, "time", 1) for t in TIMES[:running]]
    assert run_of(tmp_path, [*rows, (TIMES[running], 0, "exit", 1)]).verdict == verdict


def test_snapshot_at_exit_completes_a_short_series(tmp_path):
    assert run_of(tmp_path, [(1, 500, "time", 1), (2, 1000, "time", 1), (3, 1500, "exit", 1)]).verdict == "leak"


def test_snapshots_within_one_spike_are_no_steady_rise(tmp_path):
    spike = [(26 + step / 2, 1000 * 2**step, "growth", 1) for step in range(4)]
    assert run_of(tmp_path, [*((t, 100, "time", 1) for t in TIMES), *spike]).verdict == "suspect"


@pytest.mark.parametrize(("at_exit", "verdict"), [(100, "no-leak"), (50_000, "suspect")])
def test_late_spike_is_only_a_peak_if_it_is_gone_at_exit(tmp_path, at_exit, verdict):
    ending = [(28, 50_000, "growth", 1), (29, at_exit, "exit", 1)]
    assert run_of(tmp_path, [*((t, 100, "time", 1) for t in TIMES), *ending]).verdict == verdict


def test_spike_that_was_seen_to_fall_is_only_a_peak_although_its_last_snapshot_has_a_part_of_it(tmp_path):
    ending = [(12, 50_000, "growth", 1), (16, 20_000, "fall", 1), (29, 100, "exit", 1)]
    assert run_of(tmp_path, [*((t, 100, "time", 1) for t in TIMES[:6]), *ending]).verdict == "no-leak"


@pytest.mark.parametrize("afterwards", [1, 2])
def test_growth_that_is_freed_before_the_program_ends_is_a_suspect(tmp_path, afterwards):
    report = run_of(tmp_path, [(t, 500 * t * (t < TIMES[-afterwards]), "time", 1) for t in TIMES])
    (leak,) = report.findings
    assert (report.verdict, leak.holder) == ("suspect", "app.items[*]") and "freed near the end" in leak.details[-1]


def test_every_snapshot_of_a_fixed_interval_is_judged(tmp_path):
    assert len(run_of(tmp_path, [(t, 100, "interval", 1) for t in range(1, 13)]).snapshots) == 12


@pytest.mark.parametrize(("megabytes", "is_conclusive"), [(101, True), (140, False)])
def test_exit_snapshot_alone_does_not_clear_a_process_that_grew(tmp_path, megabytes, is_conclusive):
    for number, (trigger, size) in enumerate((("time", 100), ("exit", megabytes))):
        figures = {"resident_bytes": size * 10**6, "free_bytes": (size - 100) * 10**6}
        facts = {"taken_at": 1000 + 9 * number, "every_s": 1, "figures": figures}
        Heap().write(tmp_path / f"{number}.snapdiff", trigger=trigger, **facts)
    report = snapdiff.diff(tmp_path)
    assert (report.is_conclusive, any("Run it for longer" in note for note in report.notes)) == (
        is_conclusive,
        not is_conclusive,
    )
