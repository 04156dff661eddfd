"""Many snapshots and many processes: jobs, the cache, Dask, merging, endings and `compare`. The heaps are synthetic."""

import sys

import pytest

import snapdiff
from snapdiff import readers
from snapdiff.pipeline import summaries
from snapdiff.pipeline.executors import Workers
from snapdiff.readers.series import find_inputs
from snapdiff.storage import timeline
from tests.support.commands import assert_refused
from tests.support.heaps import Heap, list_series
from tests.support.programs import require, slow

LEAKING, LEVEL = (100, 400, 700, 1000), (100, 100, 100, 100)


def series(folder, counts=LEAKING, **options):
    folder.mkdir(parents=True, exist_ok=True)
    list_series(folder, counts, **options)
    return folder


def test_same_leak_in_64_workers_is_one_finding(tmp_path):
    for pid in range(1, 67):
        counts = [count * (1 + (pid == 7)) for count in LEAKING] if pid <= 64 else LEVEL
        series(tmp_path / f"host-{pid}", counts[:3], process=str(pid), pid=pid)
    report = snapdiff.diff(tmp_path)
    (leak,) = report.findings
    assert (leak.processes, leak.count_per_interval) == (list(range(1, 65)), 600)
    assert "64 of 66 processes" in leak.details[0] and "(pid 7)" in leak.details[0]
    assert [row.verdict for row in report.processes].count("no-leak") == 2


def test_growing_folder_costs_only_its_new_files(tmp_path, cli, monkeypatch):
    paths = list_series(tmp_path, (100, 400, 700, 1000, 1300))
    paths[-1].rename(later := tmp_path / ".later")
    cli("diff", tmp_path)
    later.rename(paths[-1])
    uncached, read = cli("diff", tmp_path, "--no-cache", "--format", "json"), []
    monkeypatch.setattr("snapdiff.readers.series.read", lambda path: read.append(path) or readers.read(path))
    assert cli("diff", tmp_path, "--format", "json") == uncached and read == [str(paths[-1])]


def test_cache_is_not_fooled_by_a_rewritten_file_or_by_damage(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("SNAPDIFF_CACHE_DIR", str(tmp_path / "cache"))
    assert cli("diff", series(tmp_path / "run")).out.startswith("LEAK")
    assert cli("diff", series(tmp_path / "run", (1000, 1000, 1000, 1000))).out.startswith("NO LEAK")
    for entry in (tmp_path / "cache").rglob("*.summary"):
        entry.write_bytes(entry.read_bytes()[:200])
    assert cli("diff", tmp_path / "run").out.startswith("NO LEAK")


@slow
def test_jobs_give_the_same_report(tmp_path, cli):
    options = ("diff", series(tmp_path), "--no-cache", "--format", "json")
    assert cli(*options, "--jobs", 2) == cli(*options)


@pytest.mark.parametrize(("budget_bytes", "most_at_once"), [(1, 1), (450e6, 2), (1e12, 4)])
def test_files_in_hand_stay_within_the_jobs_and_the_budget(tmp_path, budget_bytes, most_at_once):
    in_hand, counts = set(), []

    class Task:
        def __init__(self, work, *arguments):
            self.work = lambda: work(*arguments)
            in_hand.add(self)
            counts.append(len(in_hand))

        submit = classmethod(lambda cls, *arguments: cls(*arguments))

        def result(self):
            in_hand.remove(self)
            return self.work()

    (sources,) = find_inputs([str(series(tmp_path, range(8)))]).series
    mapped = summaries.Summaries(sources, None, Workers(Task, 4, budget_bytes))
    assert [mapped.of(source).about.taken_at for source in sources] == [source.about.taken_at for source in sources]
    assert (len(counts), max(counts)) == (8, most_at_once)


@slow
def test_dask_cluster_gives_the_same_report(tmp_path, cli):
    require("distributed")
    from distributed import LocalCluster

    for pid in (1, 2):
        series(tmp_path / f"host-{pid}", process=str(pid), pid=pid)
    options = ("diff", tmp_path, "--no-cache", "--format", "json")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert cli(*options, "--scheduler", cluster.scheduler_address)[:2] == cli(*options)[:2]
        assert cluster.scheduler.n_tasks == 6


def test_scheduler_without_dask_says_what_to_install(tmp_path, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert_refused(cli("diff", series(tmp_path), "--scheduler", "unused"), "pip install")


def write_timeline(folder, megabytes, *last_events, limit_mb=1000, kind="container"):
    rows = [{"time": 1000, "pid": 1, "event": timeline.LAUNCHED}]
    for second, used in enumerate(megabytes):
        room = {"limit_bytes": limit_mb * 1e6, "available_bytes": (limit_mb - used) * 1e6, "limit_kind": kind}
        rows.append({"time": 1000 + second, "name": timeline.TOTAL, "memory_bytes": used * 1e6, **room})
        rows.append({"time": 1000 + second, "pid": 1, "name": "game", "memory_bytes": used * 1e6})
    rows += [{"time": 1000 + len(megabytes), "pid": 1, "event": event} for event in last_events]
    (folder / timeline.FILE_NAME).write_text(timeline.HEADING + "".join(map(timeline.row_text, rows)))


@pytest.mark.parametrize(
    ("megabytes", "events", "verdict", "cause"),
    [
        (range(100, 1000, 9), ("oom-kill", "exited -9"), "leak", "leak"),
        ([200] * 97 + [400, 700, 950], ("exited -9",), "no-leak", "spike"),
        ([200] * 100, ("oom-kill", "exited 137"), "no-leak", "spike"),
        ([100, 500] + [960] * 98, ("oom-kill", "exited -9"), "no-leak", "container-limit"),
        ([200 + n / 10 for n in range(100)], ("memory-error", "exited 1"), "leak", "spike"),
        ([200] * 100, ("gpu-out-of-memory", "exited 1"), "no-leak", "gpu-memory"),
        ([200] * 100, ("exited -9",), "no-leak", "unknown"),
        (range(100, 400, 3), ("exited -11",), "leak", "unknown"),
        ([200] * 100, ("gpu-out-of-memory", "exited 0"), "no-leak", None),
        (range(100, 1000, 9), ("exited -2",), "leak", None),
    ],
)
def test_likeliest_cause_of_death(tmp_path, megabytes, events, verdict, cause):
    write_timeline(tmp_path, megabytes, *events)
    report = snapdiff.diff(tmp_path)
    assert (report.verdict, report.ending and report.ending.cause) == (verdict, cause)


@pytest.mark.parametrize(("status", "cause"), [("0xC0000005", "unknown"), ("0xC0000017", "spike")])
def test_crash_on_windows_is_given_by_the_code_that_can_be_looked_up(tmp_path, status, cause):
    write_timeline(tmp_path, [200] * 100, f"exited {int(status, 16)}")
    ending = snapdiff.diff(tmp_path).ending
    assert ending.cause == cause and ending.explanation.startswith(f"The program ended with status {status}.")


def test_shell_that_holds_still_does_not_vouch_for_a_python_without_snapshots(tmp_path):
    write_timeline(tmp_path, [1] * 20, "exited 0")
    rows = [{"time": 1000 + n, "pid": 2, "parent": 1, "name": "python", "memory_bytes": 9e7} for n in range(20)]
    with (tmp_path / timeline.FILE_NAME).open("a") as file:
        file.writelines(map(timeline.row_text, [{"time": 1000, "pid": 2, "event": timeline.MEASURED}, *rows]))
    assert not snapdiff.diff(tmp_path).is_conclusive


def two_lists(folder, first, second, interval_s=60, site_file="app.py"):
    folder.mkdir()
    for number, counts in enumerate(zip(first, second, strict=True)):
        heap = Heap()
        heap.add_list("orders", "Order", counts[0])
        heap.add_list("frames", "Frame", counts[1])
        metrics = {"resident_bytes": 10**8 + 108 * sum(counts)}
        heap.write(folder / f"{number}.snapdiff", site_file, taken_at=1000 + interval_s * number, figures=metrics)
    return folder


def holders(comparison):
    return [[f["holder"] for f in comparison[key]] for key in ("fixed", "remaining", "new", "inconclusive")]


def test_compare_lists_the_fixed_the_remaining_and_the_new_with_rates_per_second(tmp_path, cli):
    both = two_lists(tmp_path / "both", LEAKING, LEAKING)
    one = two_lists(tmp_path / "one", LEVEL, LEAKING, interval_s=30, site_file="moved.py")
    comparison = cli("compare", both, one, "--format", "json").json
    assert (comparison["verdict"], holders(comparison)) == ("not-fixed", [["app.orders[*]"], ["app.frames[*]"], [], []])
    assert [comparison[key][0]["bytes_per_second"] for key in ("fixed", "remaining")] == [540, 1080]
    assert [comparison[side]["process_bytes_per_second"] for side in ("before", "after")] == [1080, 1080]
    assert holders(cli("compare", one, both, "--format", "json").json) == [[], ["app.frames[*]"], ["app.orders[*]"], []]
    assert "+1.1 kB/s, and grew +540 B/s before" in cli("compare", both, one).out


@pytest.mark.parametrize(
    ("before", "after", "interval_s", "verdict"),
    [
        (LEAKING, LEVEL, 60, "fixed"),
        (LEAKING, LEVEL[:3], 30, "fixed"),
        (LEAKING, LEVEL, 2, "inconclusive"),
        (LEAKING, LEVEL[:2], 60, "inconclusive"),
        (LEAKING, LEVEL[:1], 60, "inconclusive"),
        ((100, 100, 100, 100, 100, 400, 700), LEVEL, 60, "inconclusive"),
        (LEVEL, LEVEL, 60, "no-leak"),
    ],
)
def test_second_run_must_be_long_enough_to_show_the_leak(tmp_path, cli, before, after, interval_s, verdict):
    runs = (
        two_lists(tmp_path / "a", before, [1] * len(before)),
        two_lists(tmp_path / "b", after, [1] * len(after), interval_s),
    )
    outcome = cli("compare", *runs, "--format", "json", "--fail-on-leak")
    assert (outcome.json["verdict"], len(outcome.json["fixed"])) == (verdict, verdict == "fixed")
    assert outcome.status == (verdict == "inconclusive")
    assert cli("compare", *runs).out.startswith(verdict.upper().replace("-", " "))


def test_leak_is_not_fixed_by_a_run_that_took_no_snapshots(tmp_path, cli):
    before = two_lists(tmp_path / "a", LEAKING, LEVEL)
    write_timeline(tmp_path, [200] * 500, "exited 0")
    assert cli("compare", before, tmp_path, "--format", "json").json["verdict"] == "inconclusive"
