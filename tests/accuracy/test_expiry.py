"""Entries that wait to expire are a suspect, and no sure leak. Code that only looks like expiry changes nothing."""

import snapdiff
from tests.support.container_cases import as_functions, as_methods, names_in
from tests.support.programs import every_python, record, slow

pytestmark = slow

PRELUDE = """
import collections, datetime, heapq, os, threading, time
from time import monotonic
TTL, steps = 3600, []
class Entry:
    def __init__(self):
        self.at, self.x, self.data = time.time(), 0, os.urandom(500)
    @property
    def expired(self):
        return time.time() > self.at + TTL
    def is_off_screen(self):
        self.seen_at = time.time()
        return self.x > 9
def x():
    return time.time()
def step(n):
    for one in steps:
        one(n)
"""
QUEUE, TABLE = "collections.deque()", "collections.defaultdict(list)"
# Each is the value of `xs`, and the body of a function of `n`. It is also tried as a method.
EXPIRING = {
    "head": (QUEUE, "xs.append(Entry())\nwhile xs and xs[0].at < xs[-1].at - TTL: xs.popleft()"),
    "peek": ("[]", "xs.append(Entry())\nwhile xs:\n old = xs[0]\n if old.at > -n - 1: break\n del xs[0]"),
    "heap": ("[]", "heapq.heappush(xs, (n, Entry()))\nwhile xs[0][0] < n - TTL: heapq.heappop(xs)"),
    "kept": ("[]", "now = time.time()\nxs = [e for e in xs if now - e.at < TTL]\nxs.append(Entry())"),
    "in_place": ("[]", "xs.append(Entry())\nxs[:] = (e for e in xs if e.at > monotonic() - TTL)"),
    "swept": ("{}", "xs[n] = Entry()\nfor k, e in list(xs.items()):\n if time.time() - e.at > TTL: del xs[k]"),
    "asked": ("{}", "xs[n] = Entry()\nfor k in [k for k, e in xs.items() if e.expired]: xs.pop(k)"),
    "oldest": ("{}", "xs[n] = Entry()\nk, e = next(iter(xs.items()))\nif e.at < time.time() - TTL: del xs[k]"),
    "per_key": (TABLE, "k = n % 4\nxs[k] = [e for e in xs[k] if e.at + TTL > time.time()]\nxs[k].append(Entry())"),
    "window": (TABLE, "w = xs[n % 4]\nw.append(Entry())\nwhile w[0].at < time.time() - TTL: w.pop(0)"),
    "flushed": ("[]", "xs.append(Entry())\nif used and time.time() - used > TTL: xs = []; used = time.time()"),
    "flushed_when_due": ("[]", "xs.append(Entry())\nif monotonic() < used: xs.clear(); used += TTL"),
}  # fmt: skip
LEAKING = {
    "at_the_end": ("[]", "xs.append(Entry())\nif time.time() < TTL: xs.clear()"),
    "timer_prints": ("[]", "xs.append(Entry())\nif n < 0: xs.clear()\nif time.time() - used > TTL: used = time.time()"),
    "on_lookup": ("{}", "xs[n] = Entry()\nif xs[n].at < time.time() - TTL: del xs[n]"),
    "by_place": ("[]", "xs.append(Entry())\nfor e in xs[:]:\n if e.x < 0: xs.remove(e)"),
    "asked_else": ("[]", "xs.append(Entry())\nxs = [e for e in xs if not (e.x and e.is_off_screen())]"),
    "only_counted": ("[]", "xs.append(Entry())\nprint(len([e for e in xs if e.at > time.time() - TTL]))"),
    "timed_loop": ("[]", "xs.append(Entry())\nwhile time.time() < 0:\n for e in xs[:]:\n  if e.x: xs.remove(e)"),
    "only_warns": ("[]", "xs.append(Entry())\nfor e in xs[:]:\n if e.x: xs.remove(e)\n elif e.expired: print(e)"),
    "only_lists": ("[]", "xs.append(Entry())\nlate = [e for e in xs if e.expired]\nxs = [e for e in xs if not e.x]"),
    "retries": (QUEUE, "xs.append(Entry())\nwhile xs[0].x > 3: xs.popleft()"),
    "same_name": ("[]", "xs.append(Entry())\nxs = [e for e in xs if e.x != 1]"),
    "keys_stay": (TABLE, "w = xs[n]\nw.append(Entry())\nwhile w[0].at < time.time() - TTL: w.pop(0)"),
}  # fmt: skip
STORE = """
class {name}Store:
    def __init__(self):
        self.entries = {{}}
    def add(self, n):
        self.entries[n] = Entry()
    def sweep_{name}(self):
        self.entries = {{k: e for k, e in self.entries.items() if not e.expired}}
{name} = {name}Store()
steps.append({name}.add)
"""


def program(cases):
    return PRELUDE + as_functions(cases) + as_methods(cases)


@every_python
def test_entries_that_wait_to_expire_are_a_suspect(tmp_path, interpreter):
    report = snapdiff.diff(*record(tmp_path, program(EXPIRING), interpreter=interpreter))
    assert names_in(found for found in report.findings if found.trend != "unknown") == set()
    assert names_in(report.findings) == {*EXPIRING, *(f"{name}_owner" for name in EXPIRING)}
    assert all(
        "waiting to expire" in found.title and "have expired yet" in found.details[-1] for found in report.findings
    )


@every_python
def test_code_that_only_looks_like_expiry_leaves_a_leak_sure(tmp_path, interpreter):
    report = snapdiff.diff(*record(tmp_path, program(LEAKING), interpreter=interpreter))
    sure = [found for found in report.findings if found.trend != "unknown"]
    assert names_in(sure) == {*LEAKING, *(f"{name}_owner" for name in LEAKING)}
    assert not any("expire" in found.title for found in report.findings)


def test_sweep_counts_only_if_something_calls_it(tmp_path):
    source = PRELUDE + STORE.format(name="tended") + STORE.format(name="forgotten")
    source += "steps.append(lambda n: n % 50 or tended.sweep_tended())\n"
    leak, suspect = snapdiff.diff(*record(tmp_path, source)).findings
    assert (leak.holder, leak.trend) == ("__main__.forgotten.entries[*]", "linear")
    assert suspect.advice.startswith("tendedStore.sweep_tended() has code that drops the old entries of entries.")


def test_flush_that_a_timer_calls_is_named(tmp_path):
    source = """
class Writer:
    rows, last = None, time.time()
    def put(self, n):
        self.rows.append(Entry())
        if time.time() - self.last > TTL: self.flush()
    def flush(self):
        rows, self.rows = self.rows, []
        self.last = time.time()
writer = Writer()
writer.rows = []
steps.append(writer.put)
"""
    (suspect,) = snapdiff.diff(*record(tmp_path, PRELUDE + source)).findings
    assert suspect.advice.startswith("Writer.flush() has code that drops the old entries of rows.")


DEADLINES = """
replies, archive, deadlines = {}, {}, collections.deque()
def answer(n):
    while deadlines and deadlines[0][0] < monotonic():
        replies.pop(deadlines.popleft()[1], None)
    replies[n], archive[n] = Entry(), bytes(900)
    archive.pop(None, None)
    deadlines.append((monotonic() + TTL, n))
steps.append(answer)
"""


@every_python
def test_table_expires_with_its_queue_of_deadlines(tmp_path, interpreter):
    report = snapdiff.diff(*record(tmp_path, PRELUDE + DEADLINES, interpreter=interpreter))
    assert [found.holder for found in report.findings if found.trend != "unknown"] == ["__main__.archive[*]"]
    assert "__main__.replies[*]" in [found.holder for found in report.findings]
