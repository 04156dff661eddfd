"""The rule on series of snapshots: uneven times, bursts, idle spells and thresholds. The heaps are synthetic."""

from itertools import accumulate

import pytest

import snapdiff
from tests.support.heaps import Heap, list_series


def verdict(folder, counts, **options):
    return snapdiff.diff(*list_series(folder, counts, **options)).verdict


@pytest.mark.parametrize("every_s", [None, 5], ids=["by the program", "by a timer"])
@pytest.mark.parametrize("times", [(1, 10, 15, 18), (0, 8, 12, 14), (0, 6, 12, 13), (0, 1, 2, 30)])
def test_constant_leak_is_a_leak_at_any_spacing(tmp_path, times, every_s):
    assert verdict(tmp_path, [300 * time for time in times], times=times, every_s=every_s) == "leak"


def test_equal_work_is_a_leak_however_long_each_interval_took(tmp_path):
    assert verdict(tmp_path, (0, 500, 1000, 1500), times=(0, 1, 5, 60)) == "leak"


@pytest.mark.parametrize(("times", "wanted"), [((0, 10, 20, 30), "no-leak"), ((0, 10, 10.1, 10.2), "suspect")])
def test_level_end_must_be_long_in_time_as_well_as_in_snapshots(tmp_path, times, wanted):
    assert verdict(tmp_path, (0, 900, 900, 900), times=times) == wanted


@pytest.mark.parametrize(
    ("gains", "wanted"),
    [
        ([0, 2000, 0, 2000, 0, 2000, 0], "leak"),
        ([0, 500] * 3, "leak"),
        ([0, 0, 100] * 4, "leak"),
        ([0, 150, 0, 0] * 8, "leak"),
        (([0, 0, 0, 200] + [0] * 4) * 4, "leak"),
        ([0] * 26 + [50] * 6, "leak"),
        ([500] * 6 + [0], "suspect"),
        ([100, 1000, 600, 400], "suspect"),
        ([500, 500, 500, 100], "suspect"),
        ([0, 1000, 30], "suspect"),
        ([0, 0, 0, 1000, 100], "suspect"),
        ([1000, -100, 1100], "suspect"),
        ([100, 200, -100, 200], "suspect"),
        ([1000, 1500, -500, 1500, -500], "suspect"),
        ([500, 100, 100, 100, -400, 100, 100, 100, 100], "suspect"),
        ([0, 0, 900, 0, 0], "no-leak"),
        ([500, 0, 0, 0, 0, 0, -500, 500], "no-leak"),
        ([0, 1000, 100, 0], "no-leak"),
        ([50] * 20 + [0] * 12, "no-leak"),
        ([451, 248, 136, 74, 41, 23], "no-leak"),
    ],
)
def test_bursts_pauses_and_slowing(tmp_path, gains, wanted):
    report = snapdiff.diff(*list_series(tmp_path, list(accumulate(gains))))
    assert report.verdict == wanted
    assert any("twice as long" in detail for leak in report.findings for detail in leak.details) == (
        wanted == "suspect"
    )


@pytest.mark.parametrize(("later_cpu", "wanted"), [(0.0001, "leak"), (0.3, "no-leak")], ids=["idle", "working"])
def test_level_end_clears_only_a_program_that_was_working(tmp_path, later_cpu, wanted):
    for number in range(12):
        heap = Heap()
        heap.add_list("requests", "Request", 100 * min(number, 6))
        cpu_share = 0.5 if number <= 6 else later_cpu
        heap.write(tmp_path / f"{number}.snapdiff", taken_at=1000 + 2 * number, every_s=2, cpu_share=cpu_share)
    assert snapdiff.diff(tmp_path).verdict == wanted


@pytest.mark.parametrize("length", [3, 7, 12, 40])
@pytest.mark.parametrize(("gain", "wanted"), [(19, "no-leak"), (20, "leak")])
def test_thresholds_mean_the_same_at_any_length(tmp_path, length, gain, wanted):
    assert verdict(tmp_path, range(0, gain * length, gain), size=50) == wanted


@pytest.mark.parametrize(("length", "wanted"), [(7, "no-leak"), (40, "suspect")])
def test_growth_below_the_thresholds_is_a_suspect_once_it_adds_up(tmp_path, length, wanted):
    report = snapdiff.diff(*list_series(tmp_path, range(0, 5 * length, 5), size=2000))
    assert report.verdict == wanted and all("added up" in leak.details[-1] for leak in report.findings)


@pytest.mark.parametrize(
    ("rises", "cpu_shares", "wanted"),
    [(3, [1, 1, 1, 0, 0], "leak"), (4, [1, 1, 1, 1, 0, 0, 0, 0.2], "suspect"), (1, [1, 0, 0, 0], "no-leak")],
    ids=["short load test", "a little work at the end", "start-up"],
)
def test_idle_intervals_after_a_rise_are_left_out(tmp_path, rises, cpu_shares, wanted):
    for number, cpu_share in enumerate([1, *cpu_shares]):
        heap = Heap()
        heap.add_list("requests", "Request", 1000 * min(number, rises))
        heap.write(tmp_path / f"{number}.snapdiff", taken_at=1000 + 60 * number, every_s=60, cpu_share=cpu_share)
    assert snapdiff.diff(tmp_path).verdict == wanted


@pytest.mark.parametrize("counts", [(5000, 1000, 2000, 3000), (5000, 1000, 2000, 3000, 4000, 5000)])
def test_rate_leaves_out_a_fall_at_the_start(tmp_path, counts):
    (leak,) = snapdiff.diff(*list_series(tmp_path, counts)).findings
    assert (leak.count_per_interval, leak.bytes_per_interval) == (1000, 108_000)
