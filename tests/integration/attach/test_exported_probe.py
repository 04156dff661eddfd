"""The file that `snapdiff probe` writes: today's, and the one that version 0.1.0 wrote."""

import contextlib
import gzip
import os
import sys

import pytest

from tests.support.attach_targets import (
    BLOCKED,
    THREE_SNAPSHOTS,
    WITHOUT_SNAPDIFF,
    assert_leak_is_named,
    assert_unharmed,
    pull_trigger,
)
from tests.support.commands import assert_refused
from tests.support.programs import ROOT, every_python, linux_only, python, slow, started, write_program

RELEASED_PROBE = ROOT / "tests" / "data" / "probes" / "0.1.0.py.gz"


@pytest.fixture
def start_target(tmp_path, monkeypatch):
    """Start app.py with its probe on, and with neither gdb nor `sys.remote_exec` as another way in."""

    def start(interpreter, python_path=""):
        environment = {"PYTHONPATH": python_path, "SNAPDIFF_PROBE": "taken", "PYTHON_DISABLE_REMOTE_DEBUG": "1"}
        target = targets.enter_context(started(tmp_path, interpreter, "app.py", env=environment))
        assert target.stdout.readline() == "ready\n"
        monkeypatch.setenv("PATH", "")
        return target

    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as targets:
        yield start


@pytest.fixture
def target_with_released_probe(tmp_path, start_target):
    (tmp_path / "snapdiff_probe.py").write_bytes(gzip.decompress(RELEASED_PROBE.read_bytes()))
    write_program(tmp_path, "import snapdiff_probe; ", BLOCKED)  # on the first line, so that the site keeps its number
    return start_target(sys.executable)


@slow
def test_attach_names_the_leak_through_the_released_probe(tmp_path, cli, target_with_released_probe):
    assert_leak_is_named(cli("attach", target_with_released_probe.pid, *THREE_SNAPSHOTS))
    assert_unharmed(tmp_path, target_with_released_probe, 3)


def test_trigger_of_the_released_probe_writes_snapshots_that_diff_reads(tmp_path, cli, target_with_released_probe):
    for _ in range(2):
        pull_trigger(tmp_path / "taken")
    assert_leak_is_named(cli("diff", "taken", "--format", "json"))
    assert_unharmed(tmp_path, target_with_released_probe, 3)


@slow
@every_python
def test_exported_probe_sleeps_until_triggered_and_attach_uses_it_without_gdb(tmp_path, cli, start_target, interpreter):
    (tmp_path / "probe").mkdir()
    cli("probe", "--out", tmp_path / "probe" / "sitecustomize.py")
    write_program(tmp_path, BLOCKED)
    target = start_target(interpreter, python_path="probe")
    assert os.listdir(tmp_path / "taken") == []
    for _ in range(2):
        pull_trigger(tmp_path / "taken")
    assert_leak_is_named(cli("diff", "taken", "--format", "json"))
    assert_leak_is_named(cli("attach", target.pid, *THREE_SNAPSHOTS))
    assert_unharmed(tmp_path, target, 3)


@slow
@linux_only
def test_exported_probe_is_off_without_its_variable_and_takes_no_signal_with_it(tmp_path, cli):
    cli("probe", "--out", tmp_path / "snapdiff_probe.py")
    source = """
    import os, signal, sys, snapdiff_probe
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    os.kill(os.getpid(), signal.SIGUSR1)
    print(len(os.listdir("/proc/self/task")), signal.sigwait([signal.SIGUSR1]).name)
    """
    write_program(tmp_path, source)
    assert python(tmp_path, "-S", "app.py", env=WITHOUT_SNAPDIFF).stdout == "1 SIGUSR1\n"
    assert python(tmp_path, "-S", "app.py", env=WITHOUT_SNAPDIFF | {"SNAPDIFF_PROBE": "taken"}).stdout == "2 SIGUSR1\n"
    assert_refused(cli("probe", "--out", tmp_path / "app.py"), "is not a probe")
