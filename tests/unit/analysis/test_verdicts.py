"""Verdicts on synthetic series whose figures can be added up by eye."""

import pytest

import snapdiff
from tests.support.heaps import list_series

MB = 1_000_000


@pytest.mark.parametrize(
    ("counts", "trend"),
    [
        ((100, 200, 300), "linear"),
        ((100, 200, 400, 800), "accelerating"),
        ((0, 0, 100, 200), "linear"),
        ((0, 1000, 1050, 1100), "linear"),
        ((100, 200, 200, 300, 400), "linear"),
        (tuple(30 * n + 200 * (n % 3) for n in range(12)), "linear"),
        ((*[100] * 9, 200, 300, 400), "linear"),
        ((100, 200, 200, 400), "linear"),
    ],
    ids=[
        "steady",
        "accelerating",
        "begins late",
        "after warm-up",
        "with a pause",
        "rising sawtooth",
        "late",
        "doubling",
    ],
)
def test_growth_that_goes_on_is_a_leak(tmp_path, counts, trend):
    report = snapdiff.diff(*list_series(tmp_path, counts))
    assert (report.verdict, [(f.holder, f.trend) for f in report.findings]) == ("leak", [("app.items[*]", trend)])


@pytest.mark.parametrize(
    ("counts", "trend"),
    [
        ((100, 200, 356, 356, 356), "plateau"),
        ((100, 900, 900, 900), "plateau"),
        ((0, 800, 1200, 1400, 1500, 1550), "plateau"),
        ((100, 900, 100, 900, 100), "flat"),
        (tuple(100 + 200 * (n % 4) for n in range(13)), "flat"),
        (tuple(100 * min(n, 8) for n in range(14)), "plateau"),
    ],
    ids=["cache", "warm-up", "fading", "swings", "long sawtooth", "long cache"],
)
def test_growth_that_ends_is_bounded(tmp_path, counts, trend):
    report = snapdiff.diff(*list_series(tmp_path, counts))
    assert (report.verdict, [(f.holder, f.trend) for f in report.bounded]) == ("no-leak", [("app.items[*]", trend)])


@pytest.mark.parametrize(
    "counts",
    [(100, 100, 100, 900), (0, 800, 1200, 1400), tuple(100 * min(n, 8) for n in range(12))],
    ids=["last step", "fading", "cache that is only just full"],
)
def test_growth_that_may_not_have_ended_is_a_suspect(tmp_path, counts):
    report = snapdiff.diff(*list_series(tmp_path, counts))
    assert (report.verdict, [(f.holder, f.trend) for f in report.findings]) == (
        "suspect",
        [("app.items[*]", "unknown")],
    )


def test_two_snapshots_give_the_whole_finding_as_a_suspect(tmp_path):
    report = snapdiff.diff(*list_series(tmp_path, (100, 300)))
    (leak,) = report.findings
    assert (report.verdict, leak.trend, leak.sites, leak.count_per_interval) == (
        "suspect",
        "unknown",
        ["app.py:7"],
        200,
    )
    assert leak.bytes_per_interval == 200 * (100 + 8)
    assert "A third" in report.notes[0]


def test_floors_can_be_lowered(tmp_path):
    paths = list_series(tmp_path, (5, 10, 15))
    verdicts = [
        snapdiff.diff(*paths, **thresholds).verdict for thresholds in ({}, {"min_count": 5}, {"min_bytes": 500})
    ]
    assert verdicts == ["no-leak", "leak", "leak"]


def test_snapshot_against_itself_is_no_leak(tmp_path):
    (path,) = list_series(tmp_path, (500,))
    report = snapdiff.diff(snapdiff.load(path), path)
    assert (report.verdict, report.growth) == ("no-leak", {"type": [], "site": [], "holder": []})


def test_id_is_the_same_in_another_run_and_differs_for_another_leak(tmp_path):
    def leak_id(*arguments, **options):
        return snapdiff.diff(*list_series(tmp_path, *arguments, **options)).findings[0].id

    assert leak_id((0, 50)) == leak_id((10, 900), site_file="moved.py") != leak_id((0, 50), name="others")


def test_balance_adds_up_to_the_growth_of_the_process(tmp_path):
    metrics = {"resident_bytes": (MB, MB + 60_000), "free_bytes": (0, 5000), "profiler_bytes": (0, 3000)}
    balance = snapdiff.diff(*list_series(tmp_path, (100, 500), metrics=metrics)).to_dict()["balance"]
    parts = {"findings": 43_200, "other_objects": 0, "noise": 3000, "allocator_slack": 5000, "unexplained": 8800}
    assert balance == {"process_delta": 60_000, **parts}


RISING, LEVEL = (100 * MB, 110 * MB, 120 * MB), (200 * MB,) * 3


@pytest.mark.parametrize(
    ("metrics", "kinds", "cause"),
    [
        ({"resident_bytes": RISING, "committed_bytes": RISING}, ["native"], None),
        ({"resident_bytes": RISING}, ["native"], None),
        ({"resident_bytes": LEVEL, "committed_bytes": RISING}, [], None),
        ({"resident_bytes": RISING, "committed_bytes": LEVEL}, [], "preallocated"),
        ({"resident_bytes": RISING, "committed_bytes": RISING, "free_bytes": RISING}, [], "allocator keeps"),
        ({"resident_bytes": RISING, "allocated_bytes": RISING, "profiler_bytes": RISING}, [], "a profiler"),
    ],
    ids=["as on Windows", "as on macOS", "only reserved", "paged in", "fragmented", "tracer"],
)
def test_process_growth_is_a_finding_or_gets_its_cause(tmp_path, metrics, kinds, cause):
    report = snapdiff.diff(*list_series(tmp_path, (10, 10, 10), metrics=metrics))
    assert [(f.kind, f.bytes_per_interval) for f in report.findings] == [(kind, 10 * MB) for kind in kinds]
    assert [cause in note and "10.0 MB" in note for note in report.notes] == [True] * bool(cause)


@pytest.mark.parametrize(("left_behind", "verdict"), [(30 * MB, "no-leak"), (0, "suspect")])
def test_memory_that_a_capture_leaves_behind_is_no_native_leak(tmp_path, left_behind, verdict):
    metrics = {"resident_bytes": (100 * MB, 130 * MB), "capture_bytes": (0, left_behind)}
    assert snapdiff.diff(*list_series(tmp_path, (10, 10), metrics=metrics)).verdict == verdict


@pytest.mark.parametrize(("gain", "verdict"), [(4 * MB, "no-leak"), (12 * MB, "leak")])
def test_later_walks_settle_without_a_native_leak_where_the_allocator_is_silent(tmp_path, gain, verdict):
    metrics = {"resident_bytes": [40 * MB + n * gain for n in range(3)], "capture_bytes": (10 * MB,) * 3}
    assert snapdiff.diff(*list_series(tmp_path, (10, 10, 10), metrics=metrics)).verdict == verdict


@pytest.mark.parametrize(
    ("megabytes", "every_s", "verdict"),
    [
        ((0, 2, 4, 6), 5, "suspect"),
        ((0, 4, 8, 12), 5, "leak"),
        ((0, 1, 2, 3), 5, "no-leak"),
        ((0, 4, 4, 6), 5, "no-leak"),
        ((0, 2, 4, 6), 3600, "no-leak"),
    ],
    ids=["steady", "beyond doubt", "within the error", "in steps", "slow"],
)
def test_native_growth_near_the_error_is_a_suspect_where_the_allocator_is_silent(tmp_path, megabytes, every_s, verdict):
    metrics = {"resident_bytes": [(30 + gain) * MB for gain in megabytes], "capture_bytes": (3 * MB,) * 4}
    series = list_series(tmp_path, (10,) * 4, metrics=metrics, times=range(0, 4 * every_s, every_s), every_s=every_s)
    assert snapdiff.diff(*series).verdict == verdict


@pytest.mark.parametrize(
    ("allocated", "interned", "verdict"),
    [
        ((0, 0, 2), (0, 0, 0), "suspect"),
        ((0, 0, 2), (0, 0, 4), "no-leak"),
        ((0, 2, 6), (2, 4, 8), "no-leak"),
        ((0, 0, 0), (0, 4, 4), "no-leak"),
        ((0, 3, 8), (0, 0, 4), "leak"),
    ],
    ids=["another step", "doubled", "doubled twice", "rebuilt", "beside a leak"],
)
def test_table_of_interned_strings_is_left_out_of_native_growth(tmp_path, allocated, interned, verdict):
    metrics = {"allocated_bytes": [(50 + n) * MB for n in allocated], "interned_bytes": [n * MB for n in interned]}
    assert snapdiff.diff(*list_series(tmp_path, (5, 5, 5), metrics=metrics)).verdict == verdict


def test_leak_that_is_freed_just_before_the_last_snapshot_is_pointed_out(tmp_path):
    report = snapdiff.diff(*list_series(tmp_path, (2000, 4000, 6000, 0)))
    assert report.notes[0].startswith("app.items[*] grew steadily, but was gone")


def test_end_of_a_batch_is_not_pointed_out_while_a_run_goes_on(tmp_path):
    series = list_series(tmp_path, (2000, 4000, 6000, 0), times=(10, 20, 30, 40), every_s=10, trigger="time")
    assert not any("was gone" in note for note in snapdiff.diff(*series).notes)


@pytest.mark.parametrize(
    ("timer", "rate"), [({"every_s": 10, "trigger": "time"}, "per interval of 10 s,"), ({}, "per interval,")]
)
def test_rate_gives_the_length_of_an_interval_if_a_timer_chose_it(tmp_path, timer, rate):
    series = list_series(tmp_path, (10, 20, 30, 40), size=100_000, times=(10, 20, 30, 40), **timer)
    assert rate in str(snapdiff.diff(*series))


@pytest.mark.parametrize(("gain", "verdict"), [(220_000, "no-leak"), (MB, "suspect")])
def test_malloc_wavers_with_what_large_walks_in_the_process_left_behind(tmp_path, gain, verdict):
    metrics = {"allocated_bytes": (150 * MB, 150 * MB + gain), "capture_bytes": (27 * MB, 27 * MB)}
    assert snapdiff.diff(*list_series(tmp_path, (5, 5), metrics=metrics)).verdict == verdict


def test_native_growth_is_found_although_the_tracers_first_stacks_hide_an_interval(tmp_path):
    metrics = {"allocated_bytes": [50 * MB + gain for gain in (0, 2 * MB - 1000, 3 * MB, 4 * MB)]}
    metrics["profiler_bytes"] = (0, 2 * MB, 2 * MB, 2 * MB)
    (leak,) = snapdiff.diff(*list_series(tmp_path, (5, 5, 5, 5), metrics=metrics)).findings
    assert (leak.kind, leak.trend) == ("native", "linear") and MB / 2 < leak.bytes_per_interval <= MB


@pytest.mark.parametrize(
    ("left_behind", "known", "cause"),
    [
        (29 * MB, {}, "snapdiff's own capture"),
        (29 * MB, {"free_bytes": (MB, 31 * MB)}, "snapdiff's own capture"),
        (MB, {"free_bytes": (MB, 31 * MB)}, "the allocator keeps"),
    ],
)
def test_what_a_capture_left_behind_is_not_blamed_on_the_program(tmp_path, left_behind, known, cause):
    metrics = {"resident_bytes": (100 * MB, 130 * MB), "capture_bytes": (0, left_behind), **known}
    report = snapdiff.diff(*list_series(tmp_path, (10, 10), metrics=metrics))
    assert report.verdict == "no-leak" and cause in report.notes[0]
