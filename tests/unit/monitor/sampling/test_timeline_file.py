"""The timeline file, to which both snapdiff and the measured program append."""

from snapdiff.inprocess.scheduler.run_folder import RunFolder
from snapdiff.monitor.sampling.timeline_file import TimelineFile
from snapdiff.storage import timeline


def test_rows_of_snapdiff_and_of_an_agent_follow_each_other_and_end_alike_on_every_system(tmp_path):
    file = TimelineFile(tmp_path / timeline.FILE_NAME, is_sparse=False)
    RunFolder(str(tmp_path)).record(timeline.MEASURED)
    file.event(1, 1, timeline.LAUNCHED)
    file.close()
    text = file.path.read_bytes().decode()
    assert text.startswith(timeline.HEADING) and "\r" not in text
    assert [row.split(",")[4] for row in text.splitlines()[2:]] == [timeline.MEASURED, timeline.LAUNCHED]
