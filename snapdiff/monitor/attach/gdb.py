"""Makes a running CPython evaluate one expression on its main thread, through gdb.

A thread that was stopped at a random instruction may hold any lock, so it is only asked to queue a pending call, which
Python makes between two bytecodes. A thread that sleeps in a system call would not get to that, but it has let go of
the GIL as for any callback, and so evaluates the expression at once. Its system call then carries on.

gdb has a session of its own, and gets all calls and the order to detach in one piece. So neither Ctrl+C nor snapdiff's
death can leave the target stopped, or in the middle of a call.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_SETTINGS = (
    "auto-load off",
    "debuginfod enabled off",
    "auto-solib-add off",
    "confirm off",
    "pagination off",
    "width 0",
)
_IS_ASLEEP = re.compile(
    r"\b_*(GI_+)?(libc_)?(p?select\w*|p?poll|epoll_p?wait\w*|read|recv\w*|accept4?|\w*nanosleep|wait(4|id|pid)|pause"
    r"|sig(timed)?wait\w*|\w*sem_(timed|clock)?wait\w*|PyThread_acquire_lock_timed\w*|_PySemaphore_\w*Wait) \("
).search
_IS_UNSAFE_TO_CALL = re.compile(
    r"pthread_cond|take_gil|PyEval_(Restore|Acquire)Thread|PyMutex_|alloc|signal handler"
).search
_MARK = "snapdiff-mark"
_TIMEOUT_S = 30


class GdbFailed(Exception):
    """gdb could not evaluate the expression. The message continues a sentence about attaching."""


def _calls(expression: str, is_asleep: bool) -> list[str]:
    """Return the gdb commands that copy `expression` into the target, and evaluate or queue it."""
    text = expression.replace("\\", "\\\\").replace('"', '\\"')
    size = len(expression) + 1
    queue = "call ((int (*)(void *, long)) Py_AddPendingCall)(&PyRun_SimpleString, $code)"
    at_once = [
        "if ((int (*)(void)) PyGILState_Check)()",
        queue,
        "else",
        "set $gil = ((int (*)(void)) PyGILState_Ensure)()",
        "call ((int (*)(long)) PyRun_SimpleString)($code)",
        "call ((void (*)(int)) PyGILState_Release)($gil)",
        "end",
    ]
    # Not malloc, whose lock the thread may hold. 3 is PROT_READ | PROT_WRITE, and 34 is MAP_PRIVATE | MAP_ANONYMOUS.
    return [
        "define snapdiff_inject",
        f"set $code = ((long (*)(long, long, int, int, int, long)) mmap)(0, {size}, 3, 34, -1, 0)",
        f'set {{char[{size}]}} $code = "{text}"',
        *(at_once if is_asleep else [queue]),
        f"echo {_MARK}-called\\n",
        "end",
        "snapdiff_inject",  # within a definition, the first error ends it
    ]


class _Session:
    def __init__(self, program: str, log: Path) -> None:
        self._log = log
        settings = [part for setting in _SETTINGS for part in ("-iex", f"set {setting}")]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")} | {"LC_ALL": "C"}
        with log.open("wb") as output:  # not a pipe, which snapdiff's death would break
            self._gdb = subprocess.Popen(
                [program, "-nx", "-q", *settings],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                bufsize=0,
                env=environment,
                start_new_session=True,
            )

    def ask(self, *commands: str) -> str:
        """Send commands to gdb, and return their output."""
        start = self._log.stat().st_size
        with contextlib.suppress(OSError):
            if self._gdb.stdin:
                self._gdb.stdin.write("\n".join([*commands, f"echo {_MARK}-done\\n", ""]).encode())
        deadline = time.monotonic() + _TIMEOUT_S
        while f"{_MARK}-done" not in (answer := self._log.read_bytes()[start:].decode(errors="replace")):
            if self._gdb.poll() is not None or time.monotonic() > deadline:
                raise GdbFailed("gdb did not answer")
            time.sleep(0.01)
        return answer

    def close(self) -> None:
        """Close gdb's input and wait for it. At the end of its input, gdb finishes what it was asked, and detaches."""
        if self._gdb.stdin:
            self._gdb.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._gdb.wait(_TIMEOUT_S)


def _evaluate(program: str, pid: int, expression: str) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(_Session(program, Path(folder, "log"))) as gdb:
        if refusal := re.search(r"ptrace: [^.\n]*|already traced by process \d+", gdb.ask(f"attach {pid}")):
            raise GdbFailed(f"the system does not let gdb in ({refusal[0]}); see ptrace_scope and CAP_SYS_PTRACE")
        passing = ("handle all nostop noprint pass", "handle SIGINT nostop noprint pass", "set unwindonsignal on")
        gdb.ask(r"sharedlibrary libc[.-]\|libpthread\|musl\|libpython", "set language c", *passing, "thread 1")
        if "No symbol" in gdb.ask("info address PyRun_SimpleString"):
            raise GdbFailed("gdb finds no CPython in it")
        frames = gdb.ask("backtrace -frame-arguments none 6")
        answer = gdb.ask(*_calls(expression, bool(_IS_ASLEEP(frames)) and not _IS_UNSAFE_TO_CALL(frames)), "detach")
    if f"{_MARK}-called" not in answer:
        lines = [line.strip(" >") for line in answer.replace("(gdb)", "").splitlines()]
        raise GdbFailed(f"gdb could not call into it ({next(filter(None, lines), 'no reason given')[:100]})")


def _try_on_dummy_process(program: str) -> None:
    """Try a call on a throwaway Python first, and raise `GdbFailed` if it fails.

    Before version 14, gdb cannot restore the registers of a CPU with AMX, and a call then wrecks its target.
    """
    with subprocess.Popen([sys.executable, "-I", "-c", "print(flush=True); input()"], stdin=-1, stdout=-1) as stand_in:
        try:
            if stand_in.stdout:
                stand_in.stdout.readline()
            _evaluate(program, stand_in.pid, "0")
        finally:
            stand_in.kill()


def evaluate_in(pid: int, expression: str) -> None:
    """Make process `pid` evaluate `expression`, which is one line of ASCII, or raise `GdbFailed`.

    It may be evaluated much later, if the main thread is busy in native code.
    """
    if sys.platform != "linux":
        raise GdbFailed("before Python 3.14 that needs gdb on Linux")
    if (program := shutil.which("gdb")) is None:
        raise GdbFailed("that needs gdb, which is not installed")
    if "amx_tile" in Path("/proc/cpuinfo").read_text():
        _try_on_dummy_process(program)
    _evaluate(program, pid, expression)
