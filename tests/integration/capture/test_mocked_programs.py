"""Programs that have mocked the clock or the files, as test suites do."""

import sys
import time

import pytest

from snapdiff import readers
from snapdiff.monitor.attach.single_file_probe import probe_source
from tests.support.programs import both_ways, python, require, run, slow, write_program

WATCHED = """
import time
from unittest import mock
with mock.patch("time.time") as clock, mock.patch("os.stat") as stat, mock.patch("builtins.open") as opened:
    time.sleep(1.5)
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


@slow
def test_run_calls_no_mock_between_snapshots(tmp_path):
    write_program(tmp_path, WATCHED)
    done = python(tmp_path, "-m", "snapdiff", "run", "--out", "out", "--", sys.executable, "app.py")
    assert "calls: 0 0 0\n" in done.stdout


@slow
def test_exported_probe_calls_no_mock_while_it_waits(tmp_path):
    (tmp_path / "probe.py").write_text(probe_source(), encoding="utf-8")
    assert run(tmp_path, "import probe" + WATCHED, env={"SNAPDIFF_PROBE": "taken"}) == "calls: 0 0 0\n"
