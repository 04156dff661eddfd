"""A failure of the system gives one line, and never the exit status of a leak."""

import os
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from snapdiff.storage import timeline
from tests.support.commands import assert_refused
from tests.support.heaps import series_folder
from tests.support.programs import SAMPLES, SNAPDIFF, linux_only, slow, wait_until

pytestmark = linux_only
LEAKING = ("diff", SAMPLES / "clones", "--fail-on-leak")


def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    return open(writing, "wb")


def full_disk():
    return open("/dev/full", "wb")


def messages(text):
    return [line for line in text.splitlines() if not line.endswith(" ...")]


@pytest.mark.parametrize("arguments", [("--help",), ("schema", "diff"), pytest.param(LEAKING, marks=slow)])
@pytest.mark.parametrize(("output", "cause"), [(closed_pipe, "was closed"), (full_disk, "disk is full")])
def test_output_that_cannot_be_written(arguments, output, cause):
    with output() as stdout:
        done = subprocess.run([*SNAPDIFF, *arguments], stdout=stdout, stderr=subprocess.PIPE, text=True)
    (line,) = messages(done.stderr)
    assert done.returncode == 2 and line.startswith("error: ") and cause in line


def test_status_stays_when_the_message_cannot_be_written_either():
    with closed_pipe() as pipe:
        assert subprocess.run([*SNAPDIFF, "schema", "diff"], stdout=pipe, stderr=pipe).returncode == 2


@pytest.mark.parametrize("output", [closed_pipe, full_disk])
def test_mistake_in_the_arguments_that_cannot_be_told_is_no_leak(output):
    with output() as stderr:
        assert subprocess.run([*SNAPDIFF, "diff", "--no-such-option"], stderr=stderr).returncode == 2


def test_streams_that_were_closed_before_the_start_are_not_missed(tmp_path):
    done = subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *SNAPDIFF, "probe", "--out", tmp_path / "probe.py"])
    assert done.returncode == 0 and (tmp_path / "probe.py").exists()


def test_file_on_a_full_disk_is_not_told_to_take_another_name(cli):
    assert_refused(cli("probe", "--out", "/dev/full"), "/dev/full", "Free some space")


def test_program_is_not_started_when_nothing_can_be_recorded(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(timeline, "open_to_append", lambda path, _: Path(path).touch() or os.open("/dev/full", 1))
    outcome = cli("run", "--out", tmp_path / "run", "--", "touch", tmp_path / "started")
    assert_refused(outcome, "No space left", "Free some space")
    assert not (tmp_path / "started").exists() and not any((tmp_path / "run").iterdir())


@pytest.mark.parametrize(("free_bytes", "words"), [(0, "the disk has only 0 B left"), (10**10, "too short to judge")])
def test_run_without_snapshots_is_not_called_too_short_on_a_full_disk(cli, tmp_path, monkeypatch, free_bytes, words):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_bytes))
    assert words in cli("run", "--out", tmp_path / "run", "--", "true").err


@slow
def test_ctrl_c_while_workers_start(tmp_path):
    command = [*SNAPDIFF, "diff", series_folder(tmp_path), "--no-cache", "--jobs", "2", "--fail-on-leak"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_until(lambda: len(psutil.Process(process.pid).children()) == 3)  # the workers and the resource tracker
        os.killpg(process.pid, signal.SIGINT)
        errors = process.stderr.read()
    assert (process.returncode, messages(errors)) == (130, ["Interrupted."])


def test_ctrl_c_while_snapdiff_loads(tmp_path):
    (tmp_path / "typer.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    done = subprocess.run([*SNAPDIFF, *LEAKING], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (130, "Interrupted.\n")
