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


def test_coroutine_that_tries_again_by_awaiting_itself(tmp_path):
    source = """
    import asyncio, snapdiff
    async def connect(attempt):
        reply = bytearray(5000)
        await asyncio.sleep(0)
        if attempt % 100 == 0:
            snapdiff.capture(f"{attempt // 100}.snapdiff")
        if attempt < 400:
            await connect(attempt + 1)
    asyncio.run(connect(1))
    """
    run(tmp_path, source)
    assert [leak.title for leak in snapdiff.diff(tmp_path).findings] == ["Calls of connect() pile up on the stack"]


def test_tasks_that_a_wait_leaves_pending_are_not_said_to_be_held_by_the_finished_ones(tmp_path):
    source = """
    import asyncio, snapdiff
    async def main():
        stop = asyncio.Event()
        for n in range(1, 401):
            tasks = map(asyncio.create_task, (asyncio.sleep(0), stop.wait()))
            done, _ = await asyncio.wait(list(tasks), return_when=asyncio.FIRST_COMPLETED)
            await asyncio.create_task(take(n))
    async def take(n):
        n % 100 or snapdiff.capture(f"{n // 100}.snapdiff")
    asyncio.run(main())
    """
    run(tmp_path, source)
    (leak,) = snapdiff.diff(tmp_path).findings
    assert (leak.holder, leak.other_holders) == ("__main__.main().stop._waiters[*]", [])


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


def test_function_that_is_wrapped_again_and_again(tmp_path):
    source = """
    import json
    def step(n):
        original, counts = json.dumps, bytearray(1000)
        json.dumps = lambda value: counts and original(value)
    """
    (leak,) = snapdiff.diff(*record(tmp_path, source)).findings
    assert (leak.title, leak.library) == ("A function is wrapped again and again", None)
    assert "Wrap it once" in leak.advice


def test_chain_of_the_users_objects_behind_a_signal_handler_is_the_users_to_cut(tmp_path):
    source = """
    import signal
    class Trainer:
        def __init__(self):
            self.weights, self.previous = bytearray(1000), signal.signal(signal.SIGINT, self.stop)
        def stop(self, *_): pass
    def step(n):
        Trainer()
    """
    (leak,) = snapdiff.diff(*record(tmp_path, source)).findings
    assert leak.advice.startswith("Each object links to another through previous.__self__")


def test_variable_of_code_that_exec_runs_gets_the_advice_for_a_list(tmp_path):
    source = """
    import snapdiff
    snapdiff.start()
    script = "kept = []\\nfor n in range(3):\\n    kept += [bytes(999) for _ in range(99)]\\n    take(f'{n}.snapdiff')"
    exec(script, {"take": snapdiff.capture})
    """
    run(tmp_path, source)
    (leak,) = snapdiff.diff(tmp_path).findings
    assert (leak.holder, leak.library) == ("script.kept[*]", None) and leak.advice.startswith("Remove the entries")
