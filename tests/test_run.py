"""`snapdiff run`, on programs that know nothing of snapdiff."""

import json
import os
import sys

import pytest
from programs import every_python, line_of, python, write_program

# It runs until three snapshots are there, however slow the machine is.
LEAKING_MAIN = """
import glob, sys, time
class Transition:
    def __init__(self):
        self.state = bytearray(2000)  # site
def main():
    history = []
    while len(glob.glob("out/*.snapdiff")) < 3:
        history.extend(Transition() for _ in range(5))
        time.sleep(0.01)
    print(sys.argv[1:])
    sys.exit(7)
main()
"""


def snapdiff_run(folder, *arguments, **options):
    return python(folder, "-m", "snapdiff", "run", *arguments, check=False, **options)


@every_python
def test_leak_in_a_local_variable_is_named_and_the_exit_status_passes_through(tmp_path, interpreter):
    write_program(tmp_path, LEAKING_MAIN)
    options = ("--every", "1s", "--out", "out", "--format", "json")
    done = snapdiff_run(tmp_path, *options, "--", interpreter, "app.py", "--top", "*", env={"PYTHONPATH": ""})
    assert done.returncode == 7 and "['--top', '*']" in done.stderr
    (leak,) = json.loads(done.stdout)["findings"]
    assert (leak["holder"], leak["types"][0]) == ("__main__.main().history[*]", "__main__.Transition")
    assert leak["sites"][0].endswith(line_of(LEAKING_MAIN, "# site"))


def test_blocked_main_thread_is_captured_and_its_sitecustomize_still_runs(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("print('customized')")
    source = """
    import glob, os, threading, time
    def wait():
        while len(glob.glob("out/*.snapdiff")) < 2:
            time.sleep(0.2)
    print(os.environ["PYTHONPATH"], "SNAPDIFF_RUN" in os.environ, flush=True)
    waiter = threading.Thread(target=wait)
    waiter.start()
    waiter.join()
    """
    write_program(tmp_path, source)
    done = snapdiff_run(
        tmp_path, "--every", "0.5s", "--out", "out", "--", sys.executable, "app.py", env={"PYTHONPATH": "site"}
    )
    assert done.returncode == 0 and "NO LEAK" in done.stdout
    assert done.stdout.count("customized") == 2 and "site False" in done.stdout  # snapdiff's own, and the program's


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--", sys.executable, "-c", "pass"), "ended after 0 of the 2 snapshots"),
        (("--", "train.py"), "snapdiff run -- python train.py"),
        (("--every", "soon", "--", sys.executable), "soon is not a length of time"),
    ],
)
def test_run_that_cannot_report_says_why_and_leaves_no_folder(tmp_path, arguments, message):
    done = snapdiff_run(tmp_path, *arguments)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, os.listdir(tmp_path)) == (2, []) and message in line


def test_earlier_snapshots_are_never_overwritten(tmp_path):
    (tmp_path / "0.snapdiff").write_text("earlier")
    done = snapdiff_run(tmp_path, "--out", ".", "--", sys.executable, "-c", "print('ran')")
    assert (done.returncode, done.stdout) == (2, "") and "already holds snapshots" in done.stderr


def test_no_snapshot_is_taken_once_the_script_has_ended(tmp_path):
    write_program(tmp_path, "import atexit, time; atexit.register(time.sleep, 4)")
    assert "ended after 0 of" in snapdiff_run(tmp_path, "--every", "1s", "--", sys.executable, "app.py").stderr
