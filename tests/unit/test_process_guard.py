"""The guard in `conftest.py` stops each way of starting a process."""

import multiprocessing
import os
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-c", ""]
WAYS = {
    "subprocess": lambda: subprocess.run(COMMAND),
    "system": lambda: os.system("exit"),
    "exec": lambda: os.execv("no such program", COMMAND),
    "multiprocessing": lambda: multiprocessing.get_context("spawn").Process().start(),
}
if sys.platform != "win32":
    WAYS["fork"] = lambda: os.fork() or os._exit(0)
    WAYS["posix_spawn"] = lambda: os.posix_spawn(sys.executable, COMMAND, {})


@pytest.mark.parametrize("way", WAYS)
def test_unit_test_that_starts_a_process_fails(process_attempts, way):
    with pytest.raises(pytest.fail.Exception, match="may start no process"):
        WAYS[way]()
    assert len(process_attempts) == 1
    process_attempts.clear()
