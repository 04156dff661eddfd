import json
import os
import shutil
import signal
from typing import NamedTuple

import pytest

from snapdiff.cli.app import dispatch

collect_ignore = ["cases"]
pytest.register_assert_rewrite("programs")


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


@pytest.fixture(autouse=True, scope="session")
def own_cache_and_key(tmp_path_factory):
    os.environ["SNAPDIFF_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["SNAPDIFF_KEY"] = str(tmp_path_factory.mktemp("key") / "redaction.key")


@pytest.fixture
def cli(capsys):
    def invoke(*arguments):
        with pytest.raises(SystemExit) as ending:
            dispatch([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        without_progress = "".join(line for line in err.splitlines(keepends=True) if not line.endswith(" ...\n"))
        return Outcome(ending.value.code or 0, out, without_progress)

    return invoke


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell's background job ignores SIGINT, and the programs that the tests interrupt would inherit that."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def gdb():
    from programs import skip_unless  # after its asserts are registered for rewriting

    skip_unless(shutil.which("gdb"), "gdb")
    if os.geteuid() and os.path.exists(scope := "/proc/sys/kernel/yama/ptrace_scope"):
        with open(scope) as file:
            skip_unless(file.read().strip() == "0", "permission to trace processes")
