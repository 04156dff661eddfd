"""Shapes that trip a naive holder tree, and that depend on how a real process is recorded."""

import textwrap

import pytest

import snapdiff
from tests.support.programs import every_python, leaks_in, line_of, record, require, slow

pytestmark = slow

NODE = """
class Node:
    def __init__(self, **links):
        self.payload = bytearray(300)
        for name, target in links.items():
            setattr(self, name, target)
"""


def steps(body):
    return NODE + textwrap.dedent(body)


def test_chain_of_closures_is_one_leak(tmp_path):
    source = """
    def wrap(inner):
        payload = Node()
        return lambda: (inner(), payload)
    handler = print
    def step(n):
        global handler
        handler = wrap(handler)
    """
    (leak,) = leaks_in(record(tmp_path, steps(source)))
    assert leak.holder.startswith("__main__.handler") and "<closure inner>" in leak.holder
    assert (leak.types[0], leak.count_per_interval) == ("__main__.Node", 100)


def test_two_holders_of_the_same_objects_are_both_named_and_the_bytes_count_once(tmp_path):
    source = """
    in_order, by_name = [], {}
    def step(n):
        by_name[f"node-{n}"] = node = Node()
        in_order.append(node)
    """
    (leak,) = leaks_in(record(tmp_path, steps(source)))
    assert (leak.holder, leak.other_holders) == ("__main__.in_order[*]", ["__main__.by_name[*]"])
    assert 100 * 400 < leak.bytes_per_interval < 100 * 800
    assert sum(cut for _, _, cut in leak.graph.edges(data="cut")) >= 2


def test_unrelated_list_that_drains_does_not_excuse_a_leak(tmp_path):
    source = """
    work, results = [Node() for _ in range(5000)], []
    def step(n):
        results.append(Node())
        if n % 100 == 99:
            del work[-100:]
            padding.extend(Filler() for _ in range(100))
    class Filler(Node): pass
    import collections
    padding = collections.deque(maxlen=1000)
    """
    (leak,) = leaks_in(record(tmp_path, steps(source)))
    assert leak.holder == "__main__.results[*]"


def test_dict_that_starts_as_a_record_and_turns_out_to_be_data(tmp_path):
    source = """
    import itertools, string
    names = ("".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=2))
    assets = {}
    def step(n):
        if n % 34 == 0:
            assets[next(names)] = bytearray(100_000)
    """
    (leak,) = leaks_in(record(tmp_path, steps(source)))
    assert (leak.holder, leak.count_per_interval) == ("__main__.assets[*]", 3)


def test_attributes_made_up_at_run_time_are_one_leak(tmp_path):
    source = """
    class Registry: pass
    registry = Registry()
    def step(n):
        setattr(registry, f"entry_{n}", Node())
    """
    (leak,) = leaks_in(record(tmp_path, steps(source)))
    assert leak.holder.startswith("__main__.registry") and leak.count_per_interval == 100
    assert "remove it from registry when" in leak.advice


def test_parallel_lists_of_one_object_are_one_leak(tmp_path):
    source = """
    class Rollout(Node): pass
    rollout = Rollout(states=[], rewards=[])
    def step(n):
        rollout.states.append(Node())
        rollout.rewards.append(n / 7)
    """
    (leak,) = leaks_in(record(tmp_path, steps(source)))
    assert (leak.holder, leak.other_holders) == ("__main__.rollout.states[*]", ["__main__.rollout.rewards[*]"])
    assert leak.advice.endswith("Do the same for rewards.")
    assert not any("leaves out" in line for line in leak.details)


def test_holders_beyond_the_listed_ones_are_named_in_a_sentence(tmp_path):
    source = """
    class Rollout(Node): pass
    rollout = Rollout(**{name: [] for name in "abcdefgh"})
    def step(n):
        for name in "abcdefgh":
            getattr(rollout, name).append(Node())
    """
    (leak,) = leaks_in(record(tmp_path, steps(source)))
    assert [leak.holder, *leak.other_holders] == [f"__main__.rollout.{name}[*]" for name in "abcdef"]
    assert "The list of holders leaves out __main__.rollout.g, __main__.rollout.h." in leak.details


def test_every_list_that_holds_the_same_objects_is_named(tmp_path):
    source = """
    class Layer(Node): pass
    a, b, c, d, e, f, g, h, i = layers = [Layer(entities=[]) for _ in range(9)]
    del layers
    def step(n):
        entity = Node()
        for layer in (a, b, c, d, e, f, g, h, i):
            layer.entities.append(entity)
    """
    (leak,) = leaks_in(record(tmp_path, steps(source)))
    text = " ".join([leak.holder, *leak.other_holders, *leak.details])
    assert [name for name in "abcdefghi" if f"__main__.{name}.entities" not in text] == []


def test_wrappers_that_call_through_one_another_are_one_leak(tmp_path):
    source = """
    import snapdiff
    class Limit(Node):
        def advance(self): return [self.env.advance(), bytes(9)]
    class Monitor(Node):
        def advance(self): return {"result": self.env.advance()}
    class Game:
        def advance(self): return bytes(9)
    env = Game()
    snapdiff.start()
    def step(n):
        global env
        env = Monitor(env=Limit(env=env))
        env.advance()
    """
    (leak,) = leaks_in(record(tmp_path, steps(source), steps=40))
    assert leak.holder == "__main__.env(.env.env)*"


def test_names_of_classes_made_at_run_time_are_not_taken_for_lost_objects(tmp_path):
    source = """
    classes = []
    def step(n):
        name = f"Plugin{n}" * 30
        classes.append(type(name, (), {}))
    """
    (leak,) = leaks_in(paths := record(tmp_path, steps(source)))
    assert not any("estimate" in detail for detail in leak.details)
    assert not [
        row for row in snapdiff.diff(*paths).growth["holder"] if "native code: str" in row.key and row.count_delta > 9
    ]


@pytest.mark.parametrize(
    ("start", "step", "holder", "advice"),
    [
        ("None", "data = (new(), data)", "data([*])*", "Each object links to another"),
        ("None", "data = [new(), data]", "data([*])*", "Each object links to another"),
        ("{}", "reduce(lambda node, key: node.setdefault(key, {}), new()[:8], data)", "data[*]", "added to data, and"),
        (
            "[[[], []], [[], []]]",
            "data[n % 2][n // 2 % 2].append(new())",
            "data[*][*][*]",
            "of data[*][*] when",
        ),
    ],
    ids=["linked tuples", "linked lists", "trie", "grid"],
)
def test_plain_containers_within_one_another(tmp_path, start, step, holder, advice):
    source = f"""
    from functools import partial, reduce
    import os
    new, data = partial(os.urandom, 600), {start}
    def step(n):
        global data
        {step}
    """
    (leak,) = leaks_in(record(tmp_path, source))
    assert leak.holder == f"__main__.{holder}" and advice in leak.advice


def test_separate_lists_of_lists_are_separate_leaks_and_one_attribute_of_like_objects_is_one(tmp_path):
    source = """
    class Table:
        def __init__(self):
            self.columns = [[], []]
    first, second, left, right = [[], []], [[], []], Table(), Table()
    def step(n):
        for rows in (first, second, left.columns, right.columns):
            rows[n % 2].append(bytes(600))
    """
    assert sorted(len(leak.other_holders) for leak in leaks_in(record(tmp_path, source))) == [0, 0, 1]


def test_users_list_within_a_cycle_or_a_stream_gets_the_advice_for_a_list(tmp_path):
    source = """
    import io, itertools
    class Log(io.StringIO):
        pass
    workers, log = itertools.cycle([{"done": []}, {"done": []}]), Log()
    log.lines = []
    def step(n):
        next(workers)["done"].append(bytes(600))
        log.lines.append(bytes(600))
    """
    assert [leak.advice[:21] for leak in leaks_in(record(tmp_path, source))] == ["Remove the entries of"] * 2


@every_python
def test_table_of_interned_strings_that_doubles_is_no_native_leak(tmp_path, interpreter):
    source = """
    import sys
    names = [f"name{number}" for number in range(60_000)]
    def step(n):
        for name in names[n * 150 : (n + 1) * 150]:
            sys.intern(name)
    """
    paths = record(tmp_path, source, interpreter=interpreter)
    for series in (paths, paths[:2], paths[1:3], paths[2:]):
        assert "native" not in [found.kind for found in snapdiff.diff(*series).findings]


@pytest.mark.parametrize(("strays", "holders"), [(60, ["__main__.flying[*]"]), (0, [])])
def test_few_survivors_among_many_that_are_replaced_are_found(tmp_path, strays, holders):
    """Whether as a leak or as a suspect depends on the times of the snapshots."""
    source = f"""
    import os
    class Bullet:
        def __init__(self):
            self.data = os.urandom(600)
    flying = []
    def step(n):
        if n % 100 == 99:
            fresh = [Bullet() for _ in range({strays} + (800, 830, 840, 830)[n // 100])]
            flying[{strays} * (n // 100):] = fresh
    """
    assert [found.holder for found in snapdiff.diff(*record(tmp_path, source)).findings] == holders


def test_strings_that_a_compiled_mapping_hides_go_with_the_requests_that_keep_it(tmp_path):
    """multidict keeps the lower case of each key out of the collector's sight, and a copy shares it."""
    require("multidict")
    source = """
    import multidict, types
    app = types.SimpleNamespace(ctx=types.SimpleNamespace(recent=[]))
    def step(n):
        headers = multidict.CIMultiDict({f"X-Trace-{n}" * 20: ""})
        app.ctx.recent.append(request := types.SimpleNamespace(ctx=types.SimpleNamespace(body=bytes(500))))
        request.headers = headers.copy()
    """
    (leak,) = snapdiff.diff(*record(tmp_path, source)).findings
    assert (leak.holder, leak.other_holders, leak.library) == ("__main__.app.ctx.recent[*]", [], None)


def test_list_deep_in_a_scene_is_named_though_all_its_nodes_have_one_class(tmp_path):
    source = """
    class Node:
        def __init__(self, child=None):
            self.child, self.bullets, self.data = child, [], bytes(100)
    scene = Node(Node())
    def step(n):
        scene.child.bullets.append(Node(Node(Node())))
    """
    (leak,) = leaks_in(record(tmp_path, source))
    assert leak.holder == "__main__.scene.child.bullets[*]" and leak.stored_at == ["step app.py:6"]


@pytest.mark.parametrize(("limit", "holders"), [(None, ["__main__.game.level.spawned[*]"]), (5000, [])])
def test_container_is_found_though_its_entries_hold_objects_of_its_owners_class(tmp_path, limit, holders):
    source = f"""
    import collections
    class Node:
        def __init__(self, level=None):
            self.level, self.data = level, bytes(500)
    class Level:
        def __init__(self):
            self.spawned = collections.deque(maxlen={limit})
    class Spawn:
        def __init__(self):
            self.node = Node()
    game = Node(Level())
    def step(n):
        game.level.spawned.append(Spawn())
    """
    assert [leak.holder for leak in leaks_in(record(tmp_path, source))] == holders


@pytest.mark.parametrize(
    "entry", ["Node(Node(Node()))", "types.SimpleNamespace(node=Node(Node(Node())))"], ids=["nodes", "records"]
)
@pytest.mark.parametrize(("also", "verdict"), [("pass", "no-leak"), ("n % 2 or game.kids.append(Node())", "leak")])
def test_limit_on_some_objects_of_a_class_does_not_excuse_the_others(tmp_path, entry, also, verdict):
    source = f"""
    import collections, types
    class Node:
        def __init__(self, part=None):
            self.part, self.kids, self.data = part, [], bytes(500)
    game = Node(Node())
    game.part.recent = collections.deque(maxlen=5000)
    def step(n):
        game.part.recent.append({entry})
        {also}
    """
    assert snapdiff.diff(*record(tmp_path, source)).verdict == verdict


def test_tree_whose_root_has_many_children_is_still_a_tree(tmp_path):
    source = """
    import random
    class Node:
        def __init__(self):
            self.kids, self.data = [], bytes(500)
    root, chance = Node(), random.Random(1)
    def step(n):
        node = root
        while node.kids and chance.random() < 0.7:
            node = node.kids[-1]
        node.kids.append(Node())
    """
    assert [leak.holder for leak in snapdiff.diff(*record(tmp_path, source)).findings] == ["__main__.root(.kids[*])*"]


@pytest.mark.parametrize("begins", [100, 300], ids=["after the first snapshot", "in the last interval"])
def test_column_that_keeps_the_memory_is_named_among_keys_that_come_late(tmp_path, begins):
    source = f"""
    import collections, os
    stats = collections.defaultdict(list)
    def step(n):
        if n >= {begins}:
            stats["loss"].append(n + 0.5)
            stats["frames"].append(os.urandom(20_000))
            stats["reward"].append(n + 0.25)
    """
    (leak,) = snapdiff.diff(*record(tmp_path, source)).findings
    assert leak.holder == '__main__.stats["frames"][*]'


def test_weak_references_to_leaked_objects_are_a_part_of_their_leak(tmp_path):
    source = """
    import logging
    def step(n):
        logging.getLogger(f"request.{n}").addHandler(logging.StreamHandler())
    """
    (leak,) = snapdiff.diff(*record(tmp_path, source)).findings
    assert leak.title == "Loggers with ever new names pile up" and not leak.other_holders


@pytest.mark.parametrize("kept", ["queues[n] = queue", "pass"])
def test_advice_on_tasks_names_the_users_table_that_would_keep_their_data(tmp_path, kept):
    source = f"""
    import asyncio
    loop, queues = asyncio.new_event_loop(), {{}}
    async def send(queue, greeting):
        await asyncio.wait_for(queue.get(), 3600)
    def step(n):
        queue = asyncio.Queue()
        {kept}
        loop.create_task(send(queue, bytes(5000)))
        loop.run_until_complete(asyncio.sleep(0))
    """
    (leak,) = snapdiff.diff(*record(tmp_path, source)).findings
    assert (leak.kind, "its entry in queues goes too" in leak.advice) == ("tasks", kept != "pass")


@pytest.mark.parametrize("joins", ["on(self.tick)", "handlers.append(self.tick)"])
def test_line_that_subscribes_is_named_if_another_function_stores_the_listener(tmp_path, joins):
    source = f"""
    import snapdiff
    snapdiff.start()
    handlers = []
    def on(handler):
        handlers.append(handler)
    class Chunk:
        def __init__(self):
            {joins}
        def tick(self): pass
    def step(n):
        [Chunk() for _ in range(20)]
    """
    (leak,) = snapdiff.diff(*record(tmp_path, source)).findings
    lines = [detail.split()[-1] for detail in leak.details if detail.startswith("They are subscribed at")]
    assert lines == [f"{line_of(source, joins)}."] * joins.startswith("on")


@pytest.mark.parametrize("joins", ["n % 5 == 0", "n == 0"], ids=["ever more", "one"])
def test_queues_of_clients_that_left_are_to_be_removed_and_not_limited(tmp_path, joins):
    """With a maximum size, a put into a queue that nobody reads would block for ever."""
    source = f"""
    import os, queue
    clients = []
    def step(n):
        if {joins}: clients.append(queue.Queue())
        message = os.urandom(9000)
        for client in clients: client.put(message)
    """
    advice = snapdiff.diff(*record(tmp_path, source)).findings[0].advice
    assert ("maximum size" in advice, "when its consumer has gone" in advice) == (joins == "n == 0", joins != "n == 0")
