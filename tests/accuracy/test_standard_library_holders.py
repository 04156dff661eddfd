"""Growth on the stack and inside multiprocessing, where the advice cannot be to edit a container."""

import snapdiff
from tests.support.programs import leaks_in, linux_only, record, run, slow

pytestmark = slow


def test_function_that_starts_each_round_by_calling_itself(tmp_path):
    source = """
    import snapdiff
    def play(round):
        board = bytearray(5000)
        if round % 200 == 0:
            snapdiff.capture(f"{round // 200}.snapdiff")
        if round < 800:
            play(round + 1)
    play(1)
    """
    run(tmp_path, source)
    (leak,) = snapdiff.diff(*sorted(tmp_path.glob("*.snapdiff"))).findings
    assert leak.title == "Calls of play() pile up on the stack"


def test_backlog_of_a_queue_between_processes_has_the_queues_name(tmp_path):
    source = """
    import multiprocessing
    batches = multiprocessing.Queue()
    batches.cancel_join_thread()
    def step(n):
        batches.put(bytes(100_000))
    """
    (leak,) = leaks_in(record(tmp_path, source, steps=20))
    assert "added to batches" in leak.advice


@linux_only
def test_list_of_a_manager_is_the_programs(tmp_path):
    source = """
    import multiprocessing.managers, snapdiff
    class Manager(multiprocessing.managers.SyncManager): pass
    class Probe:
        def capture(self, path):
            snapdiff.capture(path)
    Manager.register("Probe", Probe)
    manager = Manager(ctx=multiprocessing.get_context("fork"))
    manager.start()
    results, probe = manager.list(), manager.Probe()
    for number in range(4):
        for _ in range(200):
            results.append(bytes(1000))
        probe.capture(f"{number}.snapdiff")
    """
    run(tmp_path, source)
    (leak,) = snapdiff.diff(*sorted(tmp_path.glob("*.snapdiff"))).findings
    assert leak.title == "bytes objects pile up in a multiprocessing Manager" and "shared list" in leak.advice
