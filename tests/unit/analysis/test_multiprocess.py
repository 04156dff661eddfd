"""One report on the snapshots and the timeline of several processes. All are synthetic."""

import snapdiff
from snapdiff.storage import timeline
from tests.support.heaps import LEAKING, LEVEL, series_folder
from tests.support.logs import write_timeline


def test_same_leak_in_64_workers_is_one_finding(tmp_path):
    for pid in range(1, 67):
        counts = [count * (1 + (pid == 7)) for count in LEAKING] if pid <= 64 else LEVEL
        series_folder(tmp_path / f"host-{pid}", counts[:3], process=str(pid), pid=pid)
    report = snapdiff.diff(tmp_path)
    (leak,) = report.findings
    assert (leak.processes, leak.count_per_interval) == (list(range(1, 65)), 600)
    assert "64 of 66 processes" in leak.details[0] and "(pid 7)" in leak.details[0]
    assert [row.verdict for row in report.processes].count("no-leak") == 2


def test_shell_that_holds_still_does_not_vouch_for_a_python_without_snapshots(tmp_path):
    write_timeline(tmp_path, [1] * 20, "exited 0")
    rows = [{"time": 1000 + n, "pid": 2, "parent": 1, "name": "python", "memory_bytes": 9e7} for n in range(20)]
    with (tmp_path / timeline.FILE_NAME).open("a") as file:
        file.writelines(map(timeline.row_text, [{"time": 1000, "pid": 2, "event": timeline.MEASURED}, *rows]))
    assert not snapdiff.diff(tmp_path).is_conclusive
