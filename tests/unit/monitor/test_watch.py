"""The pace and the refusals of `snapdiff watch`, on the test's own process."""

import contextlib
import os

import psutil
import pytest

from snapdiff.monitor.sampling.timeline_file import TimelineFile
from snapdiff.monitor.watch import watch_processes
from tests.support.clocks import Clock
from tests.support.commands import assert_refused


@pytest.mark.parametrize(
    ("reading_takes_s", "expected_times_s"),
    [(0, [0, 2, 4, 6, 7]), (0.5, [0, 2, 4, 6, 7]), (3, [0, 3, 6, 9])],
    ids=["at once", "within the interval", "longer than the interval"],
)
def test_readings_keep_their_pace_and_the_last_is_at_the_end(tmp_path, monkeypatch, reading_takes_s, expected_times_s):
    clock, times_s = Clock().install(monkeypatch), []
    began_at = clock.time()

    def show(sample):
        times_s.append(sample.time_s - began_at)
        clock.sleep(reading_takes_s)

    with contextlib.closing(TimelineFile(tmp_path / "t.csv", is_sparse=False)) as file:
        watch_processes([psutil.Process()], file, every_s=2, duration_s=7, show=show)

    assert times_s == expected_times_s


def test_unknown_target_and_existing_file_are_refused(tmp_path, cli):
    options = ("--duration", "1s", "--out", tmp_path / "t.csv")
    assert_refused(cli("watch", "NoSuchGame.exe", *options), "No process is named NoSuchGame.exe")
    (tmp_path / "t.csv").write_text("mine")
    assert_refused(cli("watch", os.getpid(), *options), "exists already")
