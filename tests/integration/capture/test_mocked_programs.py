"""Programs that have mocked the clock or the files, as test suites do."""

import sys
import time

import pytest

from snapdiff import readers
from tests.support.programs import both_ways, python, require, run, slow, write_probe, write_program

# The helper polls its folder with the stat() of the built-in module behind `os`. The mocks stay for six of those polls.
WATCHED = """
import os, sys, threading
from unittest import mock
system, polls, is_over = sys.modules[os.name], [], threading.Event()
def counting_stat(path, stat=system.stat):
    polls.append(path)
    if len(polls) >= 6:
        is_over.set()
    return stat(path)
def patch(name):
    return mock.patch(name, side_effect=lambda *_, **__: is_over.set() or mock.DEFAULT)
with patch("time.time") as clock, patch("os.stat") as stat, patch("builtins.open") as opened:
    with mock.patch.object(system, "stat", counting_stat):
        assert is_over.wait(300)
print("calls:", clock.call_count, stat.call_count, opened.call_count)
"""


@both_ways
@pytest.mark.parametrize(
    ("library", "clock"),
    [("unittest.mock", "patch('time.time', return_value=100.0)"), ("freezegun", "freeze_time('1975-01-01')")],
    ids=["mock", "freezegun"],
)
def test_snapshot_has_the_real_time(tmp_path, fork, library, clock):
    require(library)
    source = f"""
    import {library} as library
    from snapdiff import capture
    with library.{clock}:
        capture("0.snapdiff", fork={fork})
    """
    began = time.time()
    run(tmp_path, source)
    assert began <= readers.read(str(tmp_path / "0.snapdiff")).about.taken_at <= time.time()


@both_ways
def test_snapshot_goes_to_the_real_disk_under_pyfakefs(tmp_path, fork):
    require("pyfakefs")
    source = f"""
    import os
    from pyfakefs.fake_filesystem_unittest import Patcher
    from snapdiff import capture
    path = os.path.abspath("0.snapdiff")
    with Patcher():
        capture(path, fork={fork})
    """
    run(tmp_path, source)
    assert [path.name for path in tmp_path.glob("*.snapdiff*")] == ["0.snapdiff"]
    assert readers.read(str(tmp_path / "0.snapdiff")).about.runtime == "cpython"


@both_ways
@pytest.mark.parametrize("swap", ["json.dumps = None", "sys.modules['json'] = types.SimpleNamespace(dumps=json.dumps)"])
def test_capture_works_where_open_and_json_are_replaced(tmp_path, fork, swap):
    source = f"""
    import builtins, functools, json, sys, types
    builtins.open = functools.partial(open, encoding="utf-8")
    {swap}
    import snapdiff
    snapdiff.capture("0.snapdiff", fork={fork})
    """
    run(tmp_path, source)
    assert readers.read(str(tmp_path / "0.snapdiff")).about.runtime == "cpython"


@slow
def test_run_calls_no_mock_between_snapshots(tmp_path):
    write_program(tmp_path, WATCHED)
    done = python(tmp_path, "-m", "snapdiff", "run", "--every", "60s", "--out", "out", "--", sys.executable, "app.py")
    assert "calls: 0 0 0\n" in done.stdout


@slow
def test_exported_probe_calls_no_mock_while_it_waits(tmp_path):
    write_probe(tmp_path)
    source = "import probe" + WATCHED
    assert run(tmp_path, source, env={"SNAPDIFF_PROBE": "taken"}) == "calls: 0 0 0\n"
