"""Without the C library, Python code and tracemalloc take over, and the report says so."""

import json
import os
import sys

import pytest

import snapdiff
from tests.support.programs import PURE_PYTHON, line_of, needs_library, record, skip_unless, slow, write_program
from tests.support.runs import snapdiff_run

LEAK = """
import threading
class Order:
    pass
orders, table = [], {}
def step(n):
    orders.append(Order())  # site
"""
MEDDLER = """
def meddle():
    entries = dict.fromkeys(range(1000))
    while True:
        table.update(entries), table.clear()
threading.Thread(target=meddle, daemon=True).start()
"""


def lacks_library(report):
    return [note for note in report.notes if "C library was not used" in note]


def test_leak_is_still_named_and_the_report_says_what_is_lost(tmp_path):
    report = snapdiff.diff(*record(tmp_path, LEAK, env=PURE_PYTHON))
    (leak,) = report.findings
    assert (leak.holder, leak.sites[0]) == ("__main__.orders[*]", f"step {line_of(LEAK, '# site')}")
    (note,) = lacks_library(report)
    assert "SNAPDIFF_PURE_PYTHON is set" in note and not report.warnings


@needs_library
def test_with_the_library_the_report_says_nothing_of_it(tmp_path):
    assert not lacks_library(snapdiff.diff(*record(tmp_path, LEAK, snapshots=2)))


@slow
def test_unknown_layout_is_a_warning(tmp_path):
    disguise = "from snapdiff.inprocess.interpreter import object_layout\nobject_layout.KNOWN = False\n"
    report = snapdiff.diff(*record(tmp_path, disguise + LEAK, snapshots=3))
    assert [leak.types[0] for leak in report.findings] == ["__main__.Order"] and lacks_library(report)
    assert ["structures snapdiff does not know" in warning for warning in report.warnings] == [True]


@slow
def test_run_names_the_line_without_the_library(tmp_path):
    loop = "import os, time\nwhile not os.path.exists('out/3.snapdiff'):\n    [*map(step, range(20))], time.sleep(0.02)"
    write_program(tmp_path, LEAK, loop)
    options = ("--every", "1s", "--out", "out", "--format", "json")
    (leak,) = json.loads(snapdiff_run(tmp_path, *options, "--", sys.executable, "app.py", env=PURE_PYTHON).stdout)[
        "findings"
    ]
    assert leak["sites"][0] == f"step {line_of(LEAK, '# site')}"


@pytest.fixture
def free_threaded():
    interpreter = os.environ.get("SNAPDIFF_TEST_FREE_THREADED", "").rstrip(os.pathsep)
    skip_unless(interpreter, "a free-threaded Python")
    return interpreter


@slow
def test_free_threaded_build_finds_the_leak_alone_and_does_not_stop_all_threads_for_each_object(
    tmp_path, free_threaded
):
    counting = """
import atexit, itertools, pathlib, sys
calls = itertools.count()
sys.addaudithook(lambda event, _: event == "gc.get_referents" and next(calls))
atexit.register(lambda: pathlib.Path("calls").write_text(str(next(calls))))
ballast = [[Order(), {n}] for n in range(30_000)]
"""
    report = snapdiff.diff(*record(tmp_path, LEAK + counting, snapshots=3, steps=1000, interpreter=free_threaded))
    assert [(leak.types[:1], leak.holder) for leak in report.findings] == [(["__main__.Order"], "__main__.orders[*]")]
    assert int((tmp_path / "calls").read_text()) < 30_000


@slow
def test_free_threaded_build_takes_the_fallback_beside_a_thread_that_changes_the_heap(tmp_path, free_threaded):
    report = snapdiff.diff(*record(tmp_path, LEAK + MEDDLER, steps=1000, interpreter=free_threaded))
    assert (["__main__.Order"], "__main__.orders[*]") in [(leak.types[:1], leak.holder) for leak in report.findings]
    assert report.warnings and lacks_library(report)
