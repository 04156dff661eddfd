"""Keeps one line of status at the bottom of the terminal, while another program writes above it."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator

from rich.cells import set_cell_size

from snapdiff.render.escaping import printable

_SAVE, _RESTORE, _DOWN, _UP, _WHOLE_SCREEN = "\x1b7", "\x1b8", "\x1bD", "\x1b[A", "\x1b[r"
_FEWEST_ROWS = 5


def is_possible() -> bool:
    """Return whether stderr is a terminal that knows the escape sequences."""
    from rich.console import Console

    console = Console(stderr=True)
    return sys.stderr.isatty() and not console.is_dumb_terminal and not console.legacy_windows


def _is_free() -> bool:
    """Return whether this is the terminal's foreground job, and no editor or prompt has taken the screen over."""
    if sys.platform == "win32":
        return True
    import termios

    try:
        return os.tcgetpgrp(2) == os.getpgrp() and bool(termios.tcgetattr(2)[3] & termios.ICANON)
    except (OSError, termios.error):
        return False


class _StatusLine:
    """The rows above the last are made the scrolling region, so the program's output never reaches the line."""

    def __init__(self) -> None:
        self._rows = 0  # of the terminal, while its last row is reserved

    def show(self, text: str) -> None:
        with contextlib.suppress(OSError):
            columns, rows = os.get_terminal_size(2)
            if not _is_free() or rows < _FEWEST_ROWS:
                self.remove()
                return
            room = "" if rows == self._rows else _DOWN + _UP  # scrolls only if the cursor is on the last row
            self._rows = rows
            shown = set_cell_size(printable(text), columns - 1).rstrip()
            _write(f"{room}{_SAVE}\x1b[1;{rows - 1}r\x1b[{rows};1H\x1b[0;2m\x1b[2K{shown}{_RESTORE}")

    def remove(self) -> None:
        rows, self._rows = self._rows, 0
        if rows:
            with contextlib.suppress(OSError):
                _write(f"{_SAVE}{_WHOLE_SCREEN}\x1b[{rows};1H\x1b[0m\x1b[2K{_RESTORE}")


def _write(text: str) -> None:
    os.write(2, text.encode("ascii", "replace"))  # in one piece, so that none of the program's output comes in between


@contextlib.contextmanager
def _before_suspending(tidy: Callable[[], None]) -> Iterator[None]:
    """Call `tidy` when Ctrl+Z stops this process within the block."""
    if sys.platform == "win32" or signal.getsignal(signal.SIGTSTP) != signal.SIG_DFL:
        yield
        return

    def suspend(*_: object) -> None:
        tidy()
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, suspend)

    signal.signal(signal.SIGTSTP, suspend)
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)


@contextlib.contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows a line of text until the block ends."""
    line = _StatusLine()
    try:
        with _before_suspending(line.remove):
            yield line.show
    finally:
        line.remove()
