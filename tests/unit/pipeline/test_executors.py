"""How files are handed to workers. No real worker runs here."""

import _thread
import signal
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from snapdiff.pipeline import summaries
from snapdiff.pipeline.executors import Workers, _Pool
from snapdiff.readers.series import find_inputs
from tests.support.commands import assert_refused
from tests.support.heaps import series_folder


@pytest.mark.parametrize(("budget_bytes", "most_at_once"), [(1, 1), (450e6, 2), (1e12, 4)])
def test_files_in_hand_stay_within_the_jobs_and_the_budget(tmp_path, budget_bytes, most_at_once):
    in_hand, counts = set(), []

    class Task:
        def __init__(self, work, *arguments):
            self.work = lambda: work(*arguments)
            in_hand.add(self)
            counts.append(len(in_hand))

        submit = classmethod(lambda cls, *arguments: cls(*arguments))

        def result(self):
            in_hand.remove(self)
            return self.work()

    (sources,) = find_inputs([str(series_folder(tmp_path, range(8)))]).series
    mapped = summaries.Summaries(sources, None, Workers(Task, 4, budget_bytes))
    assert [mapped.of(source).about.taken_at for source in sources] == [source.about.taken_at for source in sources]
    assert (len(counts), max(counts)) == (8, most_at_once)


def test_scheduler_without_dask_says_what_to_install(tmp_path, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert_refused(cli("diff", series_folder(tmp_path), "--scheduler", "unused"), "pip install")


def test_ctrl_c_that_another_thread_takes_waits_until_the_worker_has_started(monkeypatch, request):
    started, handler = [], signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))

    def submit(*_):
        _thread.interrupt_main()
        started.append(sum(range(1000)))

    monkeypatch.setattr(ProcessPoolExecutor, "submit", submit)
    with pytest.raises(KeyboardInterrupt):
        _Pool.__new__(_Pool).submit(print)
    assert started
