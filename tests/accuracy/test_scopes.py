"""One leak gets one diagnosis, in whichever kind of variable the program keeps its container."""

import textwrap

import pytest

import snapdiff
from snapdiff.analysis.explain.findings import finding_id
from tests.support.programs import every_python, line_of, record, run, slow

pytestmark = slow

# Each scope is sent the number of a step, and has a variable of its own name.
SCOPES = """
import asyncio, collections, queue, snapdiff, threading

class Book:
    def __init__(self):
        self.in_attribute = {start}

def with_closure():
    in_closure = {start}
    def step(n):
        nonlocal in_closure
        {in_closure}
    return step

def generator():
    in_generator = {start}
    for n in range(400):
        {in_generator}
        yield n

async def coroutine(numbers):
    in_coroutine = {start}
    while True:
        n = await numbers.get()
        {in_coroutine}
        numbers.task_done()

def worker(numbers):
    in_thread = {start}
    while True:
        n = numbers.get()
        {in_thread}
        numbers.task_done()

def main():
    in_cell, book, closure, loop = {start}, Book(), with_closure(), asyncio.new_event_loop()
    for_task, for_thread = asyncio.Queue(), queue.Queue()
    task = loop.create_task(coroutine(for_task))
    threading.Thread(target=worker, args=(for_thread,), daemon=True).start()
    for _, n in enumerate(generator()):
        {in_cell}
        {in_attribute}
        {in_key}
        closure(n)
        for_task.put_nowait(n), loop.run_until_complete(for_task.join())
        for_thread.put(n), for_thread.join()
        if n % 100 == 99:
            snapdiff.capture(f"{{n // 100}}.snapdiff")
    return lambda: (in_cell, book)

settings = {{"in_key": {start}, "rate": 0.1}}
snapdiff.start()
main()
"""
VARIABLES = {
    **{name: name for name in ("in_cell", "in_closure", "in_generator", "in_coroutine", "in_thread")},
    "in_attribute": "book.in_attribute",
    "in_key": 'settings["in_key"]',
}
NAMES = sorted(variable.removeprefix("book.") for variable in VARIABLES.values())

EPISODE = """
import snapdiff
def episode(n):
    if n % 100 == 99:
        snapdiff.capture(f"{n // 100}.snapdiff")
    return str(n) * 200
"""


def report_on(folder, start, step, **options):
    steps = {name: step.format(variable) for name, variable in VARIABLES.items()}
    run(folder, SCOPES.format(start=start, **steps), **options)
    return snapdiff.diff(*(folder / f"{number}.snapdiff" for number in range(4)))


@every_python
@pytest.mark.parametrize(
    ("start", "step", "advice"),
    [
        ("[]", "{}.append(str(n) * 200)", "Remove the entries of {} when they are finished with."),
        ("b''", "{} += bytes(900)", "{} gets ever longer."),
    ],
)
def test_advice_names_the_users_variable(tmp_path, interpreter, start, step, advice):
    findings = report_on(tmp_path, start, step, interpreter=interpreter).findings
    assert sorted(found.advice.partition(". ")[0] + "." for found in findings) == list(map(advice.format, NAMES))
    assert not any("native code" in found.holder or found.other_holders for found in findings)


def test_bounded_container_is_quiet_in_every_scope(tmp_path):
    report = report_on(tmp_path, "collections.deque(maxlen=1000)", "{}.append(str(n) * 200)")
    assert (report.verdict, [found.kind for found in report.bounded]) == ("no-leak", ["declared-bound"] * len(NAMES))


def test_list_in_thread_local_storage_is_the_users(tmp_path):
    source = """
    import threading
    local = threading.local()
    local.seen = []
    def step(n):
        local.seen.append(str(n) * 200)
    """
    (leak,) = snapdiff.diff(*record(tmp_path, source)).findings
    assert leak.advice.startswith('Remove the entries of local[*]["seen"] when')


@every_python
def test_comprehension_holds_its_results_and_a_finished_one_holds_nothing(tmp_path, interpreter):
    source = """
    import gc
    def main():
        results = [episode(n) for n in range(400)]
        gc.disable()
        cycle = [bytearray(7_000_000)]
        cycle.append((0, 0, 0, 0, 0, n := 0, cycle))  # its address stays high up on the stack of operands
        del cycle
        snapdiff.capture("after.snapdiff")
    main()
    """
    run(tmp_path, EPISODE + textwrap.dedent(source), interpreter=interpreter)
    (leak,) = snapdiff.diff(*(tmp_path / f"{number}.snapdiff" for number in range(4))).findings
    assert leak.holder.startswith("__main__.") and leak.holder.endswith("().<temporary>[*]")
    assert leak.title == "str objects pile up in a list that is still being built"
    after = snapdiff.diff(tmp_path / "3.snapdiff", tmp_path / "after.snapdiff")
    assert after.growth["holder"][0].key == "<garbage>"


def test_variable_of_a_generator_that_only_a_loop_holds_is_a_second_holder(tmp_path):
    source = """
    import snapdiff
    def numbered():
        seen = []
        for n in range(400):
            seen.append(str(n) * 200)
            yield n, seen[-1]
    kept = []
    for n, text in numbered():
        kept.append(text)
        if n % 100 == 99:
            snapdiff.capture(f"{n // 100}.snapdiff")
    """
    run(tmp_path, textwrap.dedent(source))
    (leak,) = snapdiff.diff(tmp_path).findings
    assert leak.holder == "__main__.kept[*]" and [path.rpartition(".")[2] for path in leak.other_holders] == ["seen[*]"]


@every_python
def test_temporaries_are_found_within_blocks_handlers_and_generators(tmp_path, interpreter):
    source = """
    import contextlib
    def rounds():
        for _ in range(1):
            with contextlib.nullcontext():
                try:
                    raise KeyError
                except KeyError:
                    yield len([episode(n) for n in range(400) if n >= 0])
    list(rounds())
    """
    run(tmp_path, EPISODE + textwrap.dedent(source), interpreter=interpreter)
    (leak,) = snapdiff.diff(tmp_path).findings
    assert leak.holder.endswith(".<temporary>[*]")


WAITING_MAIN = """
import asyncio, snapdiff
async def take(number):
    await asyncio.sleep(0)
    snapdiff.capture(f"{number}.snapdiff")
async def watch(entries):
    await asyncio.sleep(900)
async def main():
    pending = []
    watcher = asyncio.create_task(watch(pending))  # the loop's way to it is shorter than that to main()
    keep = asyncio.get_running_loop().call_later(900, print, [[[[[[asyncio.current_task()]]]]]])
    for number in range(4):
        pending += [bytes(500) for _ in range(100)]
        taken = asyncio.create_task(take(number))
        await taken
asyncio.run(main())
"""


@every_python
def test_variable_of_the_coroutine_given_to_asyncio_run_has_a_path_from_that_call(tmp_path, interpreter, cli):
    run(tmp_path, WAITING_MAIN, interpreter=interpreter)
    (leak,) = snapdiff.diff(tmp_path).findings
    assert leak.holder == "__main__.main().pending[*]"
    assert cli("why", tmp_path / "3.snapdiff", leak.holder).status == 0


WORKERS = """
import asyncio, snapdiff
async def count(numbers, shared):
    seen = []
    for number in range(4):
        seen += [bytes(500) for _ in range(100)]
        shared += seen[-100:]
        await (numbers.get() if number % 2 else asyncio.sleep(0.01))  # so the way to it changes
        await numbers.get()
async def worker(numbers):
    await count(numbers, [])
async def main():
    numbers = asyncio.Queue()
    task = asyncio.create_task(worker(numbers))
    for number in range(4):
        await asyncio.sleep(0.05 * (number % 2))
        snapdiff.capture(f"{number}.snapdiff")
        for _ in range(1 + number % 2):
            numbers.put_nowait(number)
        await asyncio.sleep(0.05)
asyncio.run(main())
"""


@every_python
def test_variable_of_a_waiting_task_has_a_path_from_its_own_call(tmp_path, interpreter, cli):
    run(tmp_path, WORKERS, interpreter=interpreter)
    (leak,) = snapdiff.diff(tmp_path).findings
    assert {leak.holder, *leak.other_holders} == {"__main__.count().seen[*]", "__main__.count().shared[*]"}
    for subject in (leak.holder, leak.holder.removeprefix("__main__."), leak.id):
        assert cli("why", tmp_path / "3.snapdiff", subject, "--format", "json").json["count"] == 400
    assert cli("why", tmp_path / "3.snapdiff", "__main__.count()").status == 0
    assert cli("why", tmp_path / "3.snapdiff", leak.holder.replace("count", "other")).status == 2


def test_generator_that_the_users_own_object_holds_keeps_its_path(tmp_path):
    source = """
    def dedupe():
        seen = []
        while True:
            yield seen.append(bytes(500))
    class Loader:
        def __init__(self):
            self._rows = (row for row in dedupe())
    loader = Loader()
    def step(n):
        next(loader._rows)
    """
    (leak,) = snapdiff.diff(*record(tmp_path, source)).findings
    assert leak.holder.startswith("__main__.loader._rows") and leak.holder.endswith(".seen[*]")


def test_rules_may_have_a_findings_path_or_the_way_through_the_task(tmp_path, cli):
    run(tmp_path, WORKERS.replace("shared += seen[-100:]", "pass"))
    former_id = finding_id("__main__.main().task._coro.seen[*]", "bytes")
    assert cli("diff", tmp_path, "--fail-on-leak").status == 1
    shown = 'holder = "count().seen"'
    for table, rule in [
        ("accept", 'holder = "_coro.seen"'),
        ("accept", f'id = "{former_id}"'),
        ("accept", shown),
        ("noise", shown),
    ]:
        (config := tmp_path / "pyproject.toml").write_text(f'[[tool.snapdiff.{table}]]\n{rule}\nreason = "known"')
        assert cli("diff", tmp_path, "--fail-on-leak", "--config", config).status == 0, (table, rule)


HEARTBEATS = """
import asyncio
loop = asyncio.new_event_loop()
async def heartbeat(handler):
    await asyncio.sleep(900)
async def connection():
    asyncio.create_task(heartbeat(asyncio.current_task()))  # site
def step(n):
    loop.run_until_complete(connection())
"""


def test_pending_tasks_are_named_and_not_the_finished_ones_that_they_keep(tmp_path):
    (leak,) = snapdiff.diff(*record(tmp_path, HEARTBEATS)).findings
    assert "They are waiting in heartbeat()." in leak.details
    assert leak.stored_at == [f"connection {line_of(HEARTBEATS, '# site')}"]
