"""Files, folders and wildcards become a series in time order, or are refused with one line."""

import pytest

import snapdiff
from tests.support.commands import assert_refused
from tests.support.heaps import Heap, list_series


@pytest.mark.parametrize("given", ["folder", "wildcard", "sorted by a shell"])
def test_series_is_in_time_order_and_other_files_are_skipped(cli, tmp_path, given):
    paths = list_series(tmp_path, range(0, 1100, 100))
    (tmp_path / "notes.txt").write_text("not a snapshot")
    (tmp_path / "objgraph.log").write_text("function 9000\ndict 6000\n")
    arguments = {"folder": [tmp_path], "wildcard": [tmp_path / "*"], "sorted by a shell": sorted(paths, key=str)}[given]
    report = cli("diff", *arguments, "--format", "json").json
    assert (report["verdict"], report["snapshots"]) == ("leak", list(map(str, paths)))


def test_pair_in_the_wrong_order_is_pointed_out(tmp_path):
    first, second = list_series(tmp_path, (0, 100))
    assert "Name the earlier one first" in snapdiff.diff(second, first).notes[0]


def test_one_snapshot_alone(cli, tmp_path):
    (good,) = list_series(tmp_path, (50,))
    assert_refused(cli("diff", good), good, "needs two")
    assert_refused(cli("diff", tmp_path), good, "needs two")


def test_different_runtimes(cli, tmp_path):
    (good,) = list_series(tmp_path, (50,))
    assert_refused(cli("diff", good, Heap().write(tmp_path / "other", runtime="v8")), "other is of v8", "cpython")


def test_nothing_to_diff(cli, tmp_path):
    assert_refused(cli("diff", tmp_path), tmp_path, "no snapshots")
    assert_refused(cli("diff", tmp_path / "*.snapdiff"), "matches no snapshots")
