"""Shapes that trip a naive holder tree, and that depend on how a real process is recorded."""

import textwrap

import snapdiff
from tests.support.programs import leaks_in, record, slow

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
