"""Dumps that tracemalloc itself wrote."""

import tracemalloc

import pytest

import snapdiff
from tests.support.programs import every_python, leaks_in, line_of, run

TRACED = """
import copy, tracemalloc
template, kept, dumps = [bytearray(500)], [], []
tracemalloc.start({frames})
for number in range(4):
    for _ in range(100):
        kept.append(copy.deepcopy(template))  # site
    del kept[:{dropped}]
    dumps.append(tracemalloc.take_snapshot())
    dumps[-1].dump(f"{{number}}.dump")
"""


def dumps(folder, frames=10, dropped=0, **options):
    run(folder, TRACED.format(frames=frames, dropped=dropped), **options)
    return [folder / f"{number}.dump" for number in range(4)]


@every_python
def test_tracemalloc_leak_is_one_finding_at_the_users_line(tmp_path, interpreter):
    (leak,) = leaks_in(dumps(tmp_path, interpreter=interpreter))
    assert leak.sites[0].endswith(line_of(TRACED, "# site")) and (leak.holder, leak.graph) == (None, None)
    assert leak.bytes_per_interval == pytest.approx(100 * 650, rel=0.1)


def test_tracemalloc_twin_is_quiet_and_its_earlier_snapshots_are_noise(tmp_path):
    paths = dumps(tmp_path, dropped=100)
    assert leaks_in(paths) == [] and snapdiff.diff(*paths).noise[0].reason == "data of tracemalloc"


@pytest.mark.parametrize("frames", [1, 10])
def test_figures_per_line_equal_those_of_compare_to(tmp_path, frames):
    first, *_, last = dumps(tmp_path, frames)
    differences = tracemalloc.Snapshot.load(last).compare_to(tracemalloc.Snapshot.load(first), "lineno")
    expected = {
        str(d.traceback): (d.size, d.size_diff, d.count, d.count_diff)
        for d in differences
        if d.size_diff or d.count_diff
    }
    rows = snapdiff.diff(first, last, keep_noise=True).growth["site"]
    assert {row.key: (row.bytes_after, row.bytes_delta, row.count_after, row.count_delta) for row in rows} == expected
