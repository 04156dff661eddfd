"""Limits for each key, on the sum of the sizes, and on another object's attribute, beside code that only looks so."""

import sys
import textwrap

import snapdiff
from tests.support.container_cases import as_functions, as_methods, names_in
from tests.support.programs import every_python, record, slow

pytestmark = slow

PRELUDE = """
import collections, logging, logging.handlers, os, types
LIMIT, steps = 5000, []
def new():
    return os.urandom(500)
class Plain:
    def __init__(self):
        self.items = []
def step(n):
    for one in steps:
        one(n)
"""
TABLE, PLAIN = "collections.defaultdict(list)", "Plain()"
# Each is the value of `xs` and the body of a function of `n`. It is also tried as a method.
BOUNDED = {
    "per_key": (TABLE, "k = n % 4\nxs[k].append(new())\nif len(xs[k]) > LIMIT: xs[k].pop(0)"),
    "named": (TABLE, "one = xs[n % 4]\none.append(new())\nif len(one) > LIMIT: del one[0]"),
    "defaulted": ("{}", "one = xs.setdefault(n % 4, [])\none.append(new())\ndel one[:-LIMIT]"),
    "sliced": (TABLE, "k = n % 4\nxs[k].append(new())\nxs[k] = xs[k][-LIMIT:]"),
    "rows": ("[[], [], []]", "k = n % 3\nif len(xs[k]) >= LIMIT: xs[k].clear()\nxs[k].append(new())"),
    "budget": ("[]", "xs.append(x := new()); used += len(x)\nwhile used > 3e6: used -= len(xs.pop(0))"),
    "ahead": ("[]", "x = new()\nwhile used + len(x) > 3e6: used -= len(xs.pop(0))\nxs.append(x); used += len(x)"),
    "flush": ("[]", "xs.append(x := new()); used += len(x) / 1e6\nif used >= 3: xs.clear(); used = 0"),
    "varied": ("[]", "xs.append(x := new() * (1 + (n < 9))); used += len(x)\nwhile used > 3e6: used -= len(xs.pop(0))"),
}  # fmt: skip
LEAKING = {
    "other_key": (TABLE, "k = n % 4\nxs[k].append(new())\nif len(xs[9]) > LIMIT: xs[9].pop(0)"),
    "one_key": (TABLE, "xs['a'].append(0); xs['b'].append(new())\nif len(xs['a']) > LIMIT: xs['a'].pop(0)"),
    "of_the_table": (TABLE, "k = n % 4\nxs[k].append(new())\nif len(xs) > LIMIT: xs[k].pop(0)"),
    "new_keys": (TABLE, "xs[n].append(new())\nif len(xs[n]) > LIMIT: xs[n].pop(0)"),
    "timer": ("[]", "xs.append(new()); used += n % 2\nif used > 900: xs.pop(0); used -= 900"),
    "restarted": ("[]", "xs.append(new()); used += n % 2\nif used > 900: xs.pop(0); used -= max(n, 900)"),
    "broadcast": (TABLE, "k = n % 4\ndel xs[k][:-LIMIT]\nfor one in xs.values(): one.append(new())"),
    "stalled": ("[]", "xs.append(new()); used += 500 * (n < 9)\nwhile used > 3e6: used -= len(xs.pop(0))"),
    "only_counts": ("[]", "xs.append(x := new()); used += len(x)\nif used > 500 * LIMIT: used = 0"),
}  # fmt: skip
TRIM = "xs.items.append(new())\nif len(xs.items) > LIMIT: xs.items.pop(0)"
BOUNDED_FROM_OUTSIDE = {
    "attribute": (PLAIN, TRIM),
    "namespace": ("types.SimpleNamespace(items=[])", TRIM),
    "of_a_class": ("type('Shared', (), {'items': []})", TRIM),
}
LEAKING_FROM_OUTSIDE = {
    "class_adds": ("Adding()", f"xs.add()\n{TRIM}"),
    "passed_on": (PLAIN, f"fill(xs)\nif n < 0:\n{textwrap.indent(TRIM, ' ')}"),
    "function_adds": (PLAIN, f"{TRIM}\nif not n: steps.append(lambda n: xs.items.append(new()))"),
}


FILLERS = """
class Adding(Plain):
    def add(self):
        self.items.append(new())
def fill(owner):
    owner.items.append(new())
"""


@every_python
def test_code_that_keeps_such_a_limit_is_no_leak(tmp_path, interpreter):
    source = PRELUDE + as_functions(BOUNDED | BOUNDED_FROM_OUTSIDE) + as_methods(BOUNDED)
    report = snapdiff.diff(*record(tmp_path, source, interpreter=interpreter))
    assert names_in(report.findings) == set()
    assert all(found.kind == "declared-bound" and found.bound_bytes > 2_500_000 for found in report.bounded)


@every_python
def test_code_that_only_seems_to_keep_one_leaks(tmp_path, interpreter):
    source = PRELUDE + FILLERS + as_functions(LEAKING | LEAKING_FROM_OUTSIDE) + as_methods(LEAKING)
    report = snapdiff.diff(*record(tmp_path, source, interpreter=interpreter))
    assert names_in(report.findings) == {*LEAKING, *LEAKING_FROM_OUTSIDE, *(f"{name}_owner" for name in LEAKING)}


def test_memory_handler_has_a_limit_only_with_a_target_and_its_own_test(tmp_path):
    source = """
    flushed, stuck = (logging.handlers.MemoryHandler(LIMIT, target=to) for to in (logging.NullHandler(), None))
    class OnlyOnErrors(logging.handlers.MemoryHandler):
        def shouldFlush(self, record):
            return record.levelno >= logging.ERROR
    changed = OnlyOnErrors(LIMIT, target=logging.NullHandler())
    steps += [lambda n, to=to: to.handle(logging.makeLogRecord({"levelno": 0})) for to in (flushed, stuck, changed)]
    """
    report = snapdiff.diff(*record(tmp_path, PRELUDE + textwrap.dedent(source)))
    assert (names_in(report.findings), names_in(report.bounded)) == ({"stuck", "changed"}, {"flushed"})


def test_slots_that_are_filled_in_any_order_are_a_limit_unless_their_list_gets_longer(tmp_path):
    source = """
    fixed, growing = [None] * LIMIT, []
    def fill(n):
        fixed[n * 7919 % LIMIT] = new()
        growing.extend([None, new()])
    steps.append(fill)
    """
    report = snapdiff.diff(*record(tmp_path, PRELUDE + textwrap.dedent(source)))
    assert (names_in(report.findings), names_in(report.bounded)) == ({"growing"}, {"fixed"})
    assert report.bounded[0].bound_bytes == 5000 * sys.getsizeof(bytes(500))


def test_limited_dict_does_not_cover_lists_that_hold_the_same_values(tmp_path):
    source = """
    recent, by_user = {}, collections.defaultdict(list)
    def put(n):
        recent[f"query {n}"] = result = new()
        by_user[n % 4].append(result)
        if len(recent) > LIMIT:
            del recent[next(iter(recent))]
    steps.append(put)
    """
    (leak,) = snapdiff.diff(*record(tmp_path, PRELUDE + textwrap.dedent(source))).findings
    assert leak.holder == "__main__.by_user[*][*]"


def test_budget_that_counts_too_little_for_each_entry_is_a_limit_beyond_the_machine(tmp_path):
    body = "xs[n] = new(); used += 1e-6\nwhile used > 1e6: _, old = xs.popitem(); used -= old.size"
    (leak,) = snapdiff.diff(*record(tmp_path, PRELUDE + as_methods({"tiles": ("{}", body)}))).findings
    assert leak.title.endswith("fill a dict whose limit is too high") and leak.bound_bytes > 1e14


def test_tighter_of_two_limits_that_hold_together_gives_the_size(tmp_path):
    body = "xs.append(x := new()); used += len(x)\nwhile len(xs) > {} or used > {}: used -= len(xs.pop(0))"
    cases = {"by_count": ("[]", body.format(1000, 10**9)), "by_size": ("[]", body.format(10**9, 500 * 1000))}
    report = snapdiff.diff(*record(tmp_path, PRELUDE + as_functions(cases) + as_methods(cases)))
    assert ["limited to 1,000 entries" in found.title for found in report.bounded] == [True] * 4


def test_limit_for_each_key_does_not_cover_adds_from_outside_the_class(tmp_path):
    source = as_methods({"chat": BOUNDED["per_key"]}) + "steps.append(lambda n: chat_owner.xs[n % 4].append(new()))\n"
    assert names_in(snapdiff.diff(*record(tmp_path, PRELUDE + source)).findings) == {"chat_owner"}


def test_view_of_a_limited_dict_and_a_limit_from_a_table_are_no_leak(tmp_path):
    source = """
    cache, sizes = {}, {"large": LIMIT}
    def put(n):
        global shown
        cache[f"key {n}"] = new()
        if len(cache) > LIMIT:
            del cache[next(iter(cache))]
        shown = list(cache.values())
    def train(mode):
        memory, capacity = [], sizes[mode]
        while True:
            memory.append(new())
            if len(memory) > capacity:
                memory.pop(0)
            yield
    steps += [put, lambda n, loop=train("large"): next(loop)]
    """
    assert snapdiff.diff(*record(tmp_path, PRELUDE + textwrap.dedent(source))).verdict == "no-leak"


def test_fixed_slots_count_in_every_row_and_do_not_cover_buckets_or_what_entries_gain(tmp_path):
    source = """
    grid, buckets, seats = [[None] * 10 for _ in range(1000)], [None] * LIMIT, [None] * LIMIT
    def fill(n):
        grid[n * 7 % 1000][n % 10], buckets[n * 7919 % LIMIT] = new(), [new()]
        if n % 4 == 0:
            seats[n * 7919 % LIMIT] = Plain()
        for player in filter(None, seats):
            player.items.append(new())
    steps.append(fill)
    """
    report = snapdiff.diff(*record(tmp_path, PRELUDE + textwrap.dedent(source)))
    assert names_in(report.findings) == {"buckets", "seats"}
    (grid,) = (found for found in report.bounded if found.holder == "__main__.grid[*][*]")
    assert "limited to 10,000 entries" in grid.title
