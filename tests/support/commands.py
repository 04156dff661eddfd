"""The outcome of a command that ran in the test's own process. The `cli` fixture returns one."""

import json
from typing import NamedTuple


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def assert_refused(outcome, *words):
    assert (outcome.status, outcome.out) == (2, "")
    (line,) = outcome.err.splitlines()
    assert line.startswith("error: ") and all(str(word) in line for word in words), line
