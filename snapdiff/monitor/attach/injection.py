"""Starts the scheduler in a running Python: through its exported probe, by `sys.remote_exec`, or through gdb."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from snapdiff.errors import SnapdiffError
from snapdiff.inprocess.scheduler.settings import PROBE_VARIABLE, TRIGGER, Settings
from snapdiff.inprocess.system.switch_interval import SHORT_S, USUAL_S
from snapdiff.monitor.attach import gdb
from snapdiff.monitor.attach.single_file_probe import probe_source

_PROMPT_S, _TIMEOUT_S, _LOADING_S = 2, 15, 120
_OTHER_WAY = "Instead, write a probe with snapdiff probe, and start the program with it and SNAPDIFF_PROBE set."
# The loader runs on a thread of its own, and once only, however many ways deliver it and however late.
_LOADER = """
import os, sys
try:
    os.rename({request!a}, {taken!a})
except OSError:
    sys.setswitchinterval(switch_s)
    raise SystemExit
try:
    scope = {{'__name__': '<attached>', '__file__': {taken!a}}}
    with open({taken!a}, 'rb') as file:
        exec(compile(file.read(), {taken!a}, 'exec'), scope)
    scope['load_scheduler']().start_attached({settings!a})
    outcome = 'attached'
except BaseException as error:
    outcome = str(error) or type(error).__name__
try:
    with open({answer!a}, 'w') as file:
        file.write(ascii(outcome)[1:-1] + '.')
except OSError:
    pass
if outcome != 'attached' or switch_s != {usual_s}:  # or else the scheduler puts it back when it ends
    sys.setswitchinterval(switch_s)
"""
# Whichever thread first imports threading is taken for the main one, so that is not left to the new thread.
# gevent and eventlet would make it a greenlet, whose SystemExit ends the program; a new `_thread` is not theirs.
_STARTER = (
    "(lambda sys, _, thread, imp: ("
    "type(thread.start_new_thread) is type(len) or imp.exec_builtin(thread := imp.create_builtin(thread.__spec__)), "
    "scope := dict(switch_s=sys.getswitchinterval()), sys.setswitchinterval({short_s}), "
    "thread.start_new_thread(exec, ({loader!a}, scope))))(*map(__import__, ('sys', 'threading', '_thread', '_imp')))"
)


class _Refused(Exception):
    """The process cannot be attached to. The message continues a sentence about attaching."""


def _wait_until(condition: Callable[[], object], within_s: float) -> bool:
    deadline = time.monotonic() + within_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def _check(process: psutil.Process, folder: Path) -> None:
    if process.username() != psutil.Process().username():
        raise _Refused(f"it belongs to {process.username()}, so snapdiff must run as that user")
    if process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
        raise _Refused("it is stopped")
    if sys.platform == "linux":
        if "python" not in Path(f"/proc/{process.pid}/maps").read_text(errors="replace").lower():
            raise SnapdiffError(
                f"Process {process.pid} ({process.name()}) is not Python. Follow it with snapdiff watch."
            )
        seen = Path(f"/proc/{process.pid}/root{folder}")
        if not seen.exists() or not seen.samefile(folder):
            raise _Refused(f"it cannot see {folder}, as from inside a container")


def _through_probe(process: psutil.Process, settings: Settings) -> bool:
    """Send the settings to an exported probe that runs in the process, and return whether it took them."""
    folder = None
    with contextlib.suppress(OSError, SystemError):  # psutil lets these out on macOS
        folder = process.environ().get(PROBE_VARIABLE)
    if not folder:
        return False
    request = Path(process.cwd(), folder, f"{TRIGGER}-{process.pid}")
    try:
        request.with_suffix(".new").write_text(settings.as_text(), encoding="utf-8")
        request.with_suffix(".new").replace(request)
        return _wait_until(lambda: not request.exists(), 3 * _PROMPT_S)
    except OSError:
        return False
    finally:
        with contextlib.suppress(OSError):
            request.unlink()


def _remote_exec(process: psutil.Process, expression: str) -> str | None:
    """Send `expression` by `sys.remote_exec`. Return None on success, or else the cause, or "" for an older Python.

    The call must come from the target's version of Python, so the target's own interpreter makes it.
    """
    is_interpreter = os.path.basename(process.exe()).lower().startswith("python")
    # Python complains if the script is gone when it gets to it, so the script removes itself.
    descriptor, script = tempfile.mkstemp(".py", "snapdiff-attach-")
    with open(descriptor, "w", encoding="ascii") as file:
        file.write(f"{expression}\ntry:\n    __import__('os').unlink({script!a})\nexcept OSError:\n    pass\n")
    call = f"import sys; sys.remote_exec({process.pid}, {script!a})"
    try:
        command = [process.exe() if is_interpreter else sys.executable, "-I", "-S", "-c", call]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_S)
        if not done.returncode:
            return None
        cause = (done.stderr.strip().splitlines() or [""])[-1]
    except (OSError, subprocess.TimeoutExpired):
        cause = ""
    os.unlink(script)
    return cause if is_interpreter and not cause.startswith("AttributeError") else ""


def _deliver(process: psutil.Process, expression: str, is_taken: Callable[[], bool]) -> None:
    """Make the process evaluate `expression`, by `sys.remote_exec` or else through gdb."""
    cause = _remote_exec(process, expression)
    if cause is None and _wait_until(is_taken, _PROMPT_S):
        return
    if cause and "not enabled" in cause:
        raise _Refused("it was started with remote debugging turned off")
    try:
        for timeout_s in (_PROMPT_S, _TIMEOUT_S):  # it may have gone to sleep just after the first try
            gdb.evaluate_in(process.pid, expression)
            if _wait_until(is_taken, timeout_s):
                return
    except gdb.GdbFailed as failure:
        if cause is not None:
            raise _Refused(f"sys.remote_exec failed ({cause[:150]})" if cause else str(failure)) from None
        if _wait_until(is_taken, _TIMEOUT_S):
            return
    raise _Refused("its main thread stays in native code or a system call, where it cannot be reached")


def _inject(process: psutil.Process, settings: Settings) -> None:
    """Load the probe's source into the process, and wait for its scheduler to start."""
    request, taken, answer = (Path(settings.folder, f".attach-{name}") for name in ("request", "taken", "answer"))
    loader = _LOADER.format(
        request=str(request), taken=str(taken), answer=str(answer), settings=settings.as_text(), usual_s=USUAL_S
    )
    expression = _STARTER.format(loader=loader, short_s=SHORT_S)
    try:
        with open(request, "x", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(probe_source())
        _deliver(process, expression, taken.exists)
        if not _wait_until(lambda: not process.is_running() or (answer.exists() and answer.stat().st_size), _LOADING_S):
            raise _Refused("the probe did not finish loading")
        if (outcome := answer.read_text()) != "attached.":
            raise _Refused(outcome[:-1])
    finally:
        for path in (request, taken, answer):
            with contextlib.suppress(OSError):
                path.unlink()


def start_scheduler_in(process: psutil.Process, settings: Settings) -> None:
    """Start the scheduler in a running process, or raise `SnapdiffError` with the reason why not."""
    try:
        _check(process, Path(settings.folder))
        if not _through_probe(process, settings):
            _inject(process, settings)
    except _Refused as refusal:
        raise SnapdiffError(f"Process {process.pid} cannot be attached to: {refusal}. {_OTHER_WAY}") from None
    except (psutil.NoSuchProcess, FileNotFoundError):
        raise SnapdiffError(f"Process {process.pid} ended while snapdiff was attaching. Use snapdiff run.") from None
    except (psutil.AccessDenied, PermissionError):
        raise SnapdiffError(
            f"Process {process.pid} cannot be attached to: the system denies access. {_OTHER_WAY}"
        ) from None
