"""`snapdiff run` on programs that gevent or eventlet has patched."""

import sys

import pytest

from tests.support.green_threads import SERVER, either_library, patch_of
from tests.support.programs import line_of, linux_only, slow
from tests.support.runs import (
    LINGERS_AT_EXIT,
    report_of,
    snapdiff_run,
    snapshots_after_the_script,
    write_waiting_program,
)

pytestmark = [linux_only, slow]


@either_library
@pytest.mark.parametrize("leaks", [True, False], ids=["leak", "twin"])
def test_run_measures_a_server_that_waits_in_its_hub(tmp_path, library, leaks):
    server = SERVER.format(is_done="run_events.has_snapshots(4)", step="orders.append(Order())" if leaks else "Order()")
    source = f"{patch_of(library)}import run_events{server}"
    report, done = report_of(tmp_path, source, every="0.7s")
    assert done.returncode == 0 and "served" in done.stderr
    assert "Traceback" not in done.stderr and "not written" not in done.stderr
    found = [(leak["holder"], leak["sites"][0].rpartition(" ")[2]) for leak in report["findings"]]
    assert found == [("__main__.orders[*]", line_of(source, "# site"))] * leaks


@either_library
def test_run_takes_no_snapshot_once_the_script_has_ended(tmp_path, library):
    write_waiting_program(tmp_path, patch_of(library), LINGERS_AT_EXIT)
    snapdiff_run(tmp_path, "--every", "1s", "--out", "out", "--", sys.executable, "app.py")
    assert snapshots_after_the_script(tmp_path) == []
