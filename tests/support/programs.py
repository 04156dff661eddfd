"""Runs small real programs in a fresh interpreter."""

import contextlib
import importlib.util
import os
import shutil
import subprocess
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

import snapdiff
from snapdiff.inprocess.native.library import core, why_missing
from snapdiff.monitor.attach.single_file_probe import probe_source

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
SAMPLES = ROOT / "sample_snapshots"
PACKAGE_PARENT = str(Path(snapdiff.__file__).parent.parent)
HANG_S = 500  # it only ends a hang: the longest program takes 150 s on a slow, busy machine
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
slow = pytest.mark.slow
OTHER_PYTHONS = [path for path in os.environ.get("SNAPDIFF_TEST_PYTHONS", "").split(os.pathsep) if path]
every_python = pytest.mark.parametrize("interpreter", [sys.executable, *OTHER_PYTHONS])
both_ways = pytest.mark.parametrize("fork", [True, False], ids=["forked", "in-process"])
needs_library = pytest.mark.skipif(
    not core and not os.environ.get("SNAPDIFF_TEST_ALL"), reason=f"needs the C library, and {why_missing}"
)
PURE_PYTHON = {"SNAPDIFF_PURE_PYTHON": "1"}
with_and_without_library = pytest.mark.parametrize("environment", [{}, PURE_PYTHON], ids=["native", "pure-python"])

SERIES = """
import snapdiff
snapdiff.start(5)
for number in range({snapshots}):
    for tick in range({steps}):
        step(number * {steps} + tick)
    snapdiff.capture(f"{{number}}.snapdiff", fork={fork})
"""


def python(folder, *arguments, interpreter=sys.executable, check=True, **options):
    environment = {**os.environ, "PYTHONPATH": PACKAGE_PARENT, "PYTEST_ADDOPTS": "", **options.pop("env", {})}
    done = subprocess.run(
        [interpreter, *map(str, arguments)],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=HANG_S,
        **options,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


@contextlib.contextmanager
def started(folder, *command, **options):
    """A process with pipes, in a session of its own. It and its descendants end with the block."""
    environment = {**os.environ, "PYTHONPATH": PACKAGE_PARENT, **options.pop("env", {})}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        list(map(str, command)), cwd=folder, env=environment, text=True, start_new_session=True, **pipes | options
    ) as process:
        try:
            yield process
        finally:
            kill_tree(process)


def kill_tree(process):
    if process.poll() is None:
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                member.kill()


def wait_until(condition, pause_s=0.02):
    deadline = time.monotonic() + HANG_S
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause_s)
    return outcome


SNAPDIFF = (sys.executable, "-m", "snapdiff")


def launcher(folder):
    """The start of a command that runs Python as the child of a launcher, as a virtual environment does on Windows."""
    path = folder / "env" / "Scripts" / "python.exe"
    if sys.platform == "win32":
        python(folder, "-m", "venv", "--without-pip", "env")
        return [path]
    if sys.platform != "linux":
        pytest.skip("needs Linux or Windows")
    path.parent.mkdir(parents=True)
    shutil.copy("/bin/sh", path)
    return [path, "-c", '"$@"; exit', "sh", sys.executable]


def write_program(folder, *parts):
    (folder / "app.py").write_text("".join(textwrap.dedent(part).lstrip("\n") for part in parts), encoding="utf-8")


def write_probe(folder):
    """Export the probe as probe.py, for a program in `folder` to import."""
    (folder / "probe.py").write_text(probe_source(), encoding="utf-8")


def run(folder, source, *before_script, **options):
    """Run `source` as app.py, and return what it printed."""
    write_program(folder, source)
    return python(folder, *before_script, "app.py", **options).stdout


def record(folder, source, *before_script, snapshots=4, steps=100, fork=True, **options):
    """Call the `step(n)` of `source` many times, taking snapshots, and return their paths."""
    write_program(folder, source, SERIES.format(snapshots=snapshots, steps=steps, fork=fork))
    python(folder, *before_script, "app.py", **options)
    return [folder / f"{number}.snapdiff" for number in range(snapshots)]


def leaks_in(paths):
    """The findings of the series, after checking that its second and last snapshots alone give the same."""
    loaded = list(map(snapdiff.load, paths))
    series, pair = snapdiff.diff(*loaded), snapdiff.diff(loaded[1], loaded[-1])
    assert Counter((f.kind, f.holder) for f in pair.findings) == Counter((f.kind, f.holder) for f in series.findings)
    assert (series.verdict, pair.verdict) == (("leak", "suspect") if series.findings else ("no-leak", "no-leak"))
    return series.findings


def line_of(source, text):
    (number,) = [n for n, line in enumerate(textwrap.dedent(source).lstrip("\n").splitlines(), 1) if text in line]
    return f"app.py:{number}"


def require(*modules):
    """Skip unless they are installed, without importing them here."""
    for module in modules:
        skip_unless(importlib.util.find_spec(module), module)


def skip_unless(is_there, name):
    if not is_there:
        assert not os.environ.get("SNAPDIFF_TEST_ALL"), f"{name} is missing, and the full suite must supply it"
        pytest.skip(f"needs {name}")
