import os
import shutil
import signal

import pytest

from snapdiff.cli.app import dispatch
from tests.support.commands import Outcome
from tests.support.programs import skip_unless

collect_ignore = ["accuracy/programs"]


def pytest_collection_modifyitems(config, items):
    if not os.environ.get("SNAPDIFF_TEST_ALL"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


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
    skip_unless(shutil.which("gdb"), "gdb")
    if os.geteuid() and os.path.exists(scope := "/proc/sys/kernel/yama/ptrace_scope"):
        with open(scope) as file:
            skip_unless(file.read().strip() == "0", "permission to trace processes")
