"""`snapdiff run` with no option but the folder: short jobs, deaths and peaks."""

import json
import sys

import pytest

import snapdiff
from tests.support.programs import OTHER_PYTHONS, line_of, linux_only, needs_library, require, slow, write_program
from tests.support.runs import snapdiff_run

JOB = """
import glob, os, signal, time
class Row:
    def __init__(self):
        self.data = os.urandom(20_000)  # site
def main():
    rows = []
    while len(glob.glob("out/*.snapdiff")) < 4:
        {step}
        time.sleep(0.01)
    {ending}
main()
"""


def default_report(folder, source, interpreter=sys.executable):
    write_program(folder, source)
    done = snapdiff_run(folder, "--out", "out", "--format", "json", "--", interpreter, "app.py")
    assert "Traceback" not in done.stderr and "warning" not in done.stderr, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("interpreter", [sys.executable, *(pytest.param(path, marks=slow) for path in OTHER_PYTHONS)])
def test_leak_in_main_is_named_although_main_returns(tmp_path, interpreter):
    report = default_report(tmp_path, JOB.format(step="rows.append(Row())", ending="pass"), interpreter)
    (leak,) = report["findings"]
    assert (report["verdict"], leak["holder"]) == ("leak", "__main__.main().rows[*]")
    assert leak["sites"][0].endswith(line_of(JOB, "# site"))
    last = max(tmp_path.glob("out/*.snapdiff"), key=lambda path: int(path.stem))
    assert snapdiff.load(last).about.trigger == "exit"


@slow
def test_healthy_job_is_cleared_and_its_brief_helpers_are_left_out(tmp_path):
    source = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'pass'])\n" + JOB.replace("< 4", "< 8")
    report = default_report(tmp_path, source.format(step="Row()", ending="pass"))
    assert (report["verdict"], report["is_conclusive"], len(report["processes"])) == ("no-leak", True, 1)


@slow
@linux_only
def test_job_that_is_killed_leaves_its_holder(tmp_path):
    report = default_report(
        tmp_path, JOB.format(step="rows.append(Row())", ending="os.kill(os.getpid(), signal.SIGKILL)")
    )
    assert (report["findings"][0]["holder"], report["ending"]["cause"]) == ("__main__.main().rows[*]", "leak")


@linux_only
@needs_library
@pytest.mark.parametrize(
    ("library", "making"),
    [
        ("numpy", "numpy.ones(25_000_000)"),
        pytest.param("os", "[os.urandom(1000) for _ in range(200_000)]", marks=slow),
        pytest.param("torch", "torch.ones(50_000_000)", marks=slow),
    ],
)
def test_peak_that_is_gone_at_once_has_its_line_and_its_size(tmp_path, library, making):
    require(library)
    source = f"""
    import {library}
    def warm_up():
        return len(b"x" * 60_000_000)
    def spike():
        return len({making})  # site
    warm_up(), spike(), warm_up()
    """
    write_program(tmp_path, source)
    done = snapdiff_run(tmp_path, "--out", "out", "--format", "json", "--", sys.executable, "app.py")
    peak = json.loads(done.stdout)["peak"]
    assert peak["sites"] == [f"spike {line_of(source, '# site')}"]
    assert peak["site_bytes"][0] == pytest.approx(200_000_000, rel=0.15) and peak["bytes"] > 200_000_000
