"""Child processes that pile up, beside pools and jobs that do not. The timelines are synthetic."""

import random

import pytest

import snapdiff
from snapdiff.storage import timeline

MB, SECONDS = 1_000_000, 300


def write_run(folder, children, handles=lambda second: 10):
    """Write the timeline of a parent and its children, each a name, a start, an end and perhaps a parent."""
    rows = [{"time": 1000, "pid": 1, "name": "trainer", "event": timeline.LAUNCHED}]
    for second in range(SECONDS + 1):
        alive = [
            {"pid": pid, "name": name, "parent": parent[0] if parent else 1}
            for pid, (name, start, end, *parent) in enumerate([("trainer", 0, SECONDS, None), *children], 1)
            if start <= second <= end
        ]
        rows += [{"time": 1000 + second, "memory_bytes": 50 * MB, **process} for process in alive]
        total = {"memory_bytes": 50 * MB * len(alive), "limit_bytes": 2e10, "available_bytes": 1e10}
        total["handles"] = handles(second)
        rows.append({"time": 1000 + second, "name": timeline.TOTAL, **total})
    rows.append({"time": 1000 + SECONDS, "pid": 1, "event": "exited 0"})
    (folder / timeline.FILE_NAME).write_text(timeline.HEADING + "".join(map(timeline.row_text, rows)))
    return folder


def jobs(seed, every_s, mean_s):
    rng = random.Random(seed)
    starts = [rng.uniform(0, SECONDS) for _ in range(SECONDS // every_s)]
    return [("game", start, start + rng.expovariate(1 / mean_s)) for start in starts]


ONE_BY_ONE = [("game", start, SECONDS) for start in range(5, SECONDS, 10)]


@pytest.mark.parametrize(
    ("children", "mb_per_s"),
    [
        (ONE_BY_ONE, 5),
        ([("game", start, SECONDS) for start in range(20, SECONDS, 50) for _ in range(8)], 8),
        ([*ONE_BY_ONE, *jobs(0, 2, 4)], 5),
        ([*ONE_BY_ONE, *(("renderer", start, end, pid) for pid, (_, start, end) in enumerate(ONE_BY_ONE, 2))], 10),
        ([(name, start, SECONDS - 3) for name, start, _ in ONE_BY_ONE], 5),
        ([("game", start, SECONDS) for start in range(150, SECONDS, 5)], 10),
    ],
    ids=[
        "one by one",
        "eight at a time",
        "among jobs that end",
        "each with a child",
        "ended at the exit",
        "late",
    ],
)
def test_processes_that_never_end_are_their_parents_leak(tmp_path, children, mb_per_s):
    report = snapdiff.diff(write_run(tmp_path, children))
    (leak,) = report.findings
    assert (report.verdict, leak.title, leak.processes) == ("leak", "Child processes pile up: game", [1])
    assert leak.bytes_per_second == pytest.approx(mb_per_s * MB, rel=0.15)


HARMLESS = {
    "pool": [("game", 3, SECONDS)] * 16,
    "pool that starts slowly": [("game", 3 * number, SECONDS) for number in range(16)],
    "second pool near the end": [("game", 3, SECONDS)] * 8 + [("game", 280, SECONDS)] * 8,
    "three helpers": [("game", start, SECONDS) for start in (50, 150, 250)],
    "workers that are replaced": [("game", start, start + 40) for start in range(0, SECONDS, 5)],
    "jobs that end one by one": [("game", start, start + 150) for start in range(0, 150, 10)],
    "batches": [("game", start, start // 60 * 60 + 59) for start in range(0, SECONDS, 5)],
    **{f"jobs {seed}": jobs(seed, 2, 10) for seed in range(10)},
}


@pytest.mark.parametrize("name", HARMLESS)
def test_processes_whose_number_has_a_limit_are_no_leak(tmp_path, name):
    assert snapdiff.diff(write_run(tmp_path, HARMLESS[name])).findings == []


def test_each_parent_has_its_share(tmp_path):
    workers = [("worker", 0, SECONDS)] * 3
    games = [(*child, 2 + number % 3) for number, child in enumerate(ONE_BY_ONE)]
    (leak,) = snapdiff.diff(write_run(tmp_path, workers + games)).findings
    assert (leak.processes, leak.bytes_per_second) == ([2, 3, 4], pytest.approx(5 * MB / 3, rel=0.15))


def test_trend_says_that_the_number_of_processes_rises(tmp_path, cli):
    assert "The number of game processes has risen from 0 to 30." in cli("trend", write_run(tmp_path, ONE_BY_ONE)).out


@pytest.mark.parametrize(("handles", "is_noted"), [(lambda second: second, True), (lambda second: second % 50, False)])
def test_run_without_findings_notes_handles_that_keep_rising(tmp_path, cli, handles, is_noted):
    assert ("open files and sockets" in " ".join(cli("diff", write_run(tmp_path, [], handles)).out.split())) == is_noted
