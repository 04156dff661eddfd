"""Passes the signals that snapdiff gets on to the program, and each only once.

The program shares snapdiff's process group, so that the terminal and job control treat it as if it ran alone. Ctrl+C,
like anything sent to the group, then reaches it directly, and a second SIGINT would cut its clean-up short. So a
witness process waits in the group with its signals blocked. A signal that reached the witness reached the program too.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGWINCH", "SIGALRM", "SIGBREAK")
_GRACE_S = 0.03  # a service manager signals one process after another
_WITNESS = """
import os, signal
while number := os.read(0, 1):
    has_got = number[0] in signal.sigpending()
    if has_got:
        signal.sigwait(number)
    os.write(1, b"y" if has_got else b"n")
"""


@contextlib.contextmanager
def _witness(numbers: list[int]) -> Iterator[Callable[[int], bool]]:
    """Start the witness process, and yield a function that tells whether a signal has reached it too."""
    if sys.platform == "win32":  # the console tells every process that is attached to it
        yield lambda number: True
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        command = [sys.executable, "-I", "-S", "-c", _WITNESS]
        witness = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def has_got(number: int) -> bool:
        time.sleep(_GRACE_S)
        with contextlib.suppress(OSError):
            if witness.stdin and witness.stdout:
                witness.stdin.write(bytes([number]))
                return witness.stdout.read(1) == b"y"
        return False

    with witness:
        try:
            yield has_got
        finally:
            witness.kill()


@contextlib.contextmanager
def forwarding_signals(pids: list[int]) -> Iterator[None]:
    """Forward signals within the block to whichever pids are in `pids` when they arrive.

    A signal that is ignored, as under nohup, stays ignored for the program.
    """
    numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    with _witness(numbers) as has_got:

        def forward(number: int, _: object) -> None:
            if not has_got(number):
                for pid in pids:
                    with contextlib.suppress(OSError):
                        os.kill(pid, number)

        previous = {number: signal.signal(number, forward) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
