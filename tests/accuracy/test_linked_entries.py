"""A limit frees nothing if the entries keep one another alive. Other links between them are harmless."""

import textwrap

import pytest

import snapdiff
from tests.support.programs import record, slow

pytestmark = slow

PRELUDE = """
import functools, os
from collections import deque
class State:
    def __init__(self, previous=None, tag=None):
        self.previous, self.next, self.tag, self.data = previous, None, tag, os.urandom(600)
def line(length, tag=None):
    return functools.reduce(lambda state, _: State(state, tag), range(length), None)
@functools.lru_cache(32)
def memoized(n):
    return State(memoized(n - 1) if n else None)
"""
BACKWARDS = "states.append(State(last))"
BOTH_WAYS = "states.append(State(last))\nif last: last.next = states[-1]"


def report_on(folder, limit, step):
    source = f"states = deque(maxlen={limit})\ndef step(n):\n    last = states[-1] if states else None\n"
    return snapdiff.diff(*record(folder, PRELUDE + source + textwrap.indent(step, "    ") + "\n"))


@pytest.mark.parametrize(
    ("limit", "step", "holder"),
    [
        (1, BACKWARDS, "__main__.states[*](.previous)*"),
        (50, BACKWARDS, "__main__.states[*](.previous)*"),
        (250, BACKWARDS, "__main__.states[*]"),
        (50, BOTH_WAYS, "__main__.states[*](.previous)*"),
        (1, "memoized(n)", "__main__.memoized[*](.previous)*"),
    ],
)
def test_dropped_entries_that_stay_alive_are_a_leak(tmp_path, limit, step, holder):
    report = report_on(tmp_path, limit, step)
    (leak,) = report.findings
    assert (report.verdict, leak.kind, leak.holder, leak.bound_bytes) == ("leak", "chain", holder, None)


@pytest.mark.parametrize(
    "step",
    [
        BACKWARDS,
        "states.appendleft(State(states[0] if states else None))",
        "state = last[1] if last else State()\nstates.append((state, State(state)))",
    ],
    ids=["newest last", "newest first", "through their parts"],
)
def test_links_to_older_entries_are_a_suspect_while_the_container_fills(tmp_path, step):
    report = report_on(tmp_path, 10_000, step)
    (found,) = report.findings
    assert (report.verdict, found.kind, found.holder) == ("suspect", "chain", "__main__.states[*]")
    assert found.details == [
        "The code may clear these links as it drops entries. To tell, set a limit that the run soon reaches."
    ]


@pytest.mark.parametrize(
    ("limit", "step"),
    [
        (150, f"{BACKWARDS}\nstates[0].previous = None"),
        (10_000, "states.append(State())\nif last: last.next = states[-1]"),
        (10_000, BOTH_WAYS),
        (10_000, "states.append(State(last if n % 20 else None))"),
        (10_000, "states.append((last[1] if last else State(), State()))"),
        (10_000, "states.append(line(30, last.tag if last else os.urandom(9)))"),
        (10_000, "states.append(State(last.previous if last else line(30)))"),
        (10_000, "states.append(State(line(900 if n == 399 else 0), last.tag if last else os.urandom(9)))"),
    ],
    ids=["cleared", "forwards", "both ways", "episodes", "transitions", "own lines", "shared line", "large newest"],
)
def test_other_links_leave_the_limit_in_force(tmp_path, limit, step):
    assert report_on(tmp_path, limit, step).verdict == "no-leak"
