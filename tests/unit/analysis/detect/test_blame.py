"""Which holder takes the blame, in shapes that trip a naive holder tree. The snapshots are synthetic."""

import pytest

import snapdiff
from snapdiff.storage.schema import Note, Trait
from tests.support.heaps import Heap, scripted_series
from tests.support.programs import leaks_in


def test_doubly_linked_list_is_one_leak_and_not_two_halves(tmp_path):
    source = """
    class Log:
        def __init__(self):
            self.head = self.tail = Node(previous=None, next=None)
    log = Log()
    def step(n):
        log.tail.next = node = Node(previous=log.tail, next=None)
        log.tail = node
    """
    (leak,) = leaks_in(scripted_series(tmp_path, source))
    assert (leak.kind, leak.types[0], leak.count_per_interval) == ("chain", "__main__.Node", 100)
    assert leak.holder in ("__main__.log.head(.next)*", "__main__.log.tail(.previous)*")


def test_chain_of_alternating_types_is_one_leak(tmp_path):
    source = """
    class Move(Node): pass
    class State(Node): pass
    state = State()
    def step(n):
        global state
        state = State(reached_by=Move(played_in=state))
    """
    (leak,) = leaks_in(scripted_series(tmp_path, source))
    assert (leak.holder, leak.count_per_interval) == ("__main__.state(.reached_by.played_in)*", 100)
    assert {"__main__.State", "__main__.Move"} <= set(leak.types)


def test_chain_with_a_long_period_is_one_leak(tmp_path):
    source = """
    kinds = [type(f"Stage{n}", (Node,), {}) for n in range(7)]
    last = None
    def step(n):
        global last
        for position, kind in enumerate(kinds):
            last = kind(**{f"before{position}": last})
    """
    (leak,) = leaks_in(scripted_series(tmp_path, source))
    assert leak.holder.startswith("__main__.last")
    assert leak.bytes_per_interval > 700 * 300


def test_objects_handed_from_a_queue_to_a_log_leak_in_the_log(tmp_path):
    source = """
    import collections
    queue, log = collections.deque(Node() for _ in range(300)), []
    def step(n):
        queue.append(Node())
        log.append(queue.popleft())
    """
    (leak,) = leaks_in(scripted_series(tmp_path, source))
    assert (leak.holder, leak.count_per_interval) == ("__main__.log[*]", 100)


def test_objects_that_only_move_between_two_lists_are_no_leak(tmp_path):
    source = """
    waiting, done = [Node() for _ in range(1000)], []
    def step(n):
        done.append(waiting.pop())
    """
    paths = scripted_series(tmp_path, source)
    assert leaks_in(paths) == []
    assert [(entry.kind, entry.holder) for entry in snapdiff.diff(*paths).bounded] == [("moved", "__main__.done[*]")]


@pytest.mark.parametrize("snapshot", range(4))
def test_passing_shortcut_to_the_container_does_not_hide_the_leak(tmp_path, snapshot):
    source = f"""
    class App(Node): pass
    class Store(Node): pass
    app = App(store=Store(history=[]))
    def step(n):
        global shortcut
        shortcut = app.store.history if n // 100 == {snapshot} else None
        app.store.history.append(Node())
    """
    (leak,) = leaks_in(scripted_series(tmp_path, source))
    assert (leak.holder, leak.count_per_interval) == ("__main__.app.store.history[*]", 100)


def test_slow_leak_beside_swings_of_the_same_type(tmp_path):
    source = """
    batch, kept = [], []
    def step(n):
        if n % 100 == 0:
            batch[:] = [Node() for _ in range((3000, 6000, 1000, 2500)[n // 100])]
        if n % 4 == 0:
            kept.append(Node())
    """
    (leak,) = leaks_in(scripted_series(tmp_path, source))
    assert (leak.holder, leak.count_per_interval) == ("__main__.kept[*]", 25)


def test_fast_leak_beneath_a_slowly_growing_parent_takes_the_blame(tmp_path):
    source = """
    class Room:
        def __init__(self):
            self.messages = []
    rooms = [Room()]
    def step(n):
        if n % 50 == 0:
            rooms.append(Room())
        rooms[0].messages.extend(Node() for _ in range(10))
    """
    (leak,) = leaks_in(scripted_series(tmp_path, source))
    assert (leak.holder, leak.count_per_interval) == ("__main__.rooms[*].messages[*]", 1000)


def test_few_heavy_parents_take_the_blame_for_their_many_children(tmp_path):
    source = """
    class Episode:
        def __init__(self):
            self.frames = [Node() for _ in range(500)]
    episodes = []
    def step(n):
        if n % 50 == 0:
            episodes.append(Episode())
    """
    (leak,) = leaks_in(scripted_series(tmp_path, source))
    assert (leak.holder, leak.types[0], leak.count_per_interval) == ("__main__.episodes[*]", "__main__.Episode", 2)


def test_search_tree_that_keeps_its_old_roots_names_the_link_to_them(tmp_path):
    source = """
    root = Node(parent=None, children=[])
    def step(n):
        global root
        root.children += [Node(parent=root, children=[]) for _ in range(4)]
        root = root.children[0]
    """
    (leak,) = leaks_in(scripted_series(tmp_path, source))
    assert leak.holder == "__main__.root(.parent)*"


def jobs_with_fields(folder, jobs, results, result_bytes=50_000):
    """Some of the jobs have a result. Each snapshot's jobs begin with those of the one before."""
    for number, (job_count, result_count) in enumerate(zip(jobs, results, strict=True)):
        heap = Heap()
        for job in heap.add_list("jobs", "Job", job_count)[:result_count]:
            heap.add("Result", result_bytes, job, ".result")
        heap.write(folder / f"{number}.snapdiff", taken_at=1000 + 60 * number)
    return snapdiff.diff(folder)


def test_entries_take_the_blame_for_their_field_though_passing_ones_blur_their_count(tmp_path):
    report = jobs_with_fields(tmp_path, (290, 240, 440, 460), (100, 160, 220, 280))
    assert [(leak.holder, leak.types[0]) for leak in report.findings] == [("app.jobs[*]", "Job")]
    assert (report.verdict, report.bounded) == ("leak", [])


def test_entries_that_hardly_multiply_do_not_take_the_blame_for_their_field(tmp_path):
    report = jobs_with_fields(tmp_path, (400, 395, 402, 405), (100, 160, 220, 280))
    assert [leak.holder for leak in report.findings] == ["app.jobs[*].result"]


def test_field_that_fills_in_slowly_does_not_make_a_paused_rise_of_its_owners_sure(tmp_path):
    report = jobs_with_fields(tmp_path, (1560, 2040, 2400, 2400), (0, 2, 4, 6), result_bytes=16)
    assert (report.verdict, [leak.holder for leak in report.findings]) == ("suspect", ["app.jobs[*]"])


def test_values_take_the_blame_with_their_keys_though_only_the_keys_surely_multiply(tmp_path):
    for number, (keys, values) in enumerate(zip((0, 100, 200, 300), (290, 240, 440, 460), strict=True)):
        heap = Heap()
        table = heap.add("dict", 100, heap.module, ".table", Trait.COMMON | Trait.PLUMBING)
        for label, name, count, size in ((".keys()[*]", "int", keys, 28), ("[*]", "Job", values, 1000)):
            for _ in range(count):
                heap.add(name, size, table, label)
        heap.write(tmp_path / f"{number}.snapdiff", taken_at=1000 + 60 * number)
    assert [leak.holder for leak in snapdiff.diff(tmp_path).findings] == ["app.table[*]"]


def test_name_of_one_object_that_turns_up_among_many_is_left_out(tmp_path):
    for number in range(4):
        heap = Heap()
        tasks = heap.add_list("tasks", "Task", 100 * number + 1)

        def name(columns, tables, tasks=tasks, number=number):
            tables["names"] = ["watch", "main"]
            columns["note_object"] = [columns["object_id"][task] for task in tasks]
            columns |= {"note_kind": [Note.NAME] * len(tasks), "note_value": [number // 3] + [0] * (len(tasks) - 1)}

        heap.write(tmp_path / f"{number}.snapdiff", change=name)
    assert [leak.names for leak in snapdiff.diff(tmp_path).findings] == [["watch"]]


@pytest.mark.parametrize(("sprites", "holds"), [((300,) * 4, False), ((300, 350, 400, 450), True)])
def test_field_is_a_second_holder_only_if_its_owners_multiply(tmp_path, sprites, holds):
    for number, sprite_count in enumerate(sprites):
        heap = Heap()
        bodies = heap.add_list("space", "Body", 300 + 50 * number, 1000)
        for sprite, body in zip(heap.add_list("sprites", "Sprite", sprite_count, 16), bodies[::-1], strict=False):
            heap.refer(sprite, body, ".body")
        heap.write(tmp_path / f"{number}.snapdiff")
    (leak,) = snapdiff.diff(tmp_path).findings
    assert (leak.holder, "app.sprites[*].body" in leak.other_holders) == ("app.space[*]", holds)


def test_entries_that_are_in_doubt_lead_the_leak_of_their_parts(tmp_path):
    for number, count in enumerate((70, 70, 70, 92)):
        heap = Heap()
        lines = heap.add_list("lines", "Line", count)
        for at in range(70 + 35 * number):
            heap.add("Box", 2000, lines[at % count], ".clipbox")
        heap.write(tmp_path / f"{number}.snapdiff", taken_at=1000 + 60 * number)
    (leak,) = snapdiff.diff(tmp_path).findings
    assert (leak.holder, leak.trend) == ("app.lines[*]", "linear")
