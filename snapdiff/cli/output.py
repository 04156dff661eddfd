"""Where results and messages go: results to stdout or a file, everything else to stderr."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from snapdiff.errors import SnapdiffError
from snapdiff.graph.compile_status import has_compiled
from snapdiff.render.escaping import printable
from snapdiff.storage.timeline import TITLE

if TYPE_CHECKING:
    from rich.text import Text

    from snapdiff.model.snapshot import SnapshotInfo
    from snapdiff.render.graphviz import Panel

_PLAIN_WIDTH, _WIDEST = 80, 110
_PATIENCE_S = 2.0


def tolerate_any_console() -> None:
    """Make stdout and stderr escape the characters that the console's code page lacks. Either may be closed."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def tell(message: str) -> None:
    """Print a message on stderr, as one line."""
    write_aside(f"{printable(message)}\n")


def write_aside(text: str) -> None:
    """Write to stderr. If that cannot be written, the work and its exit status must not suffer."""
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def drop_unwritten() -> None:
    """Drop what stdout and stderr cannot take. Python would try it again at exit, and print a second error."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            _discard(stream)


def _discard(stream: TextIO) -> None:
    with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        tell(f"warning: {warning}")


def about_snapshot(named: str, about: SnapshotInfo) -> None:
    """Say which snapshot of a folder an answer is about, and print that snapshot's warnings."""
    if about.source != named:
        tell(f"This is about {about.source}.")
    warn(f"{about.source} {warning}" for warning in about.warnings)


def width(out: Path | None) -> int:
    """Return the number of columns to lay text out in."""
    return min(shutil.get_terminal_size().columns - 1, _WIDEST) if out is None and sys.stdout.isatty() else _PLAIN_WIDTH


def check_destinations(*paths: Path | None) -> None:
    """Refuse output paths that cannot be written, or that would overwrite a snapshot or a timeline.

    Call this before the work starts.
    """
    for path in filter(None, paths):
        if path.is_dir() or not path.absolute().parent.is_dir():
            raise SnapdiffError(
                f"{path} cannot be written: it is not a file in an existing folder. Choose another name."
            )
        if path.is_file() and (kind := _recorded_kind(path)):
            raise SnapdiffError(f"{path} is a {kind}, and would be overwritten. Choose another name for the output.")


def _recorded_kind(path: Path) -> str | None:
    from snapdiff.readers import reader_of
    from snapdiff.readers.common.files import start_of

    return "snapshot" if reader_of(str(path)) else "timeline" if TITLE.encode() in start_of(str(path))[:100] else None


def why_unwritten(subject: object, error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{subject} cannot be written, because the disk is full. Free some space, or write elsewhere."
    return f"{subject} cannot be written: {error.strerror}. Choose another name."


def save(path: Path, content: str) -> None:
    try:
        path.write_text(content, encoding="utf-8")
    except OSError as error:
        raise SnapdiffError(why_unwritten(path, error)) from None
    tell(f"Wrote {path}")


def _redirect_in_utf_8() -> None:
    """Switch redirected stdout to UTF-8.

    Windows gives a file or a pipe a legacy code page, in which Markdown, CSV or HTML would lose its names.
    """
    if isinstance(sys.stdout, io.TextIOWrapper) and not (sys.stdout.isatty() or os.environ.get("PYTHONIOENCODING")):
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)


def emit(result: str | Text, out: Path | None) -> None:
    """Write a result to `out`, or else to stdout. A `str` is for other programs, and a `Text` is for people."""
    if out is not None:
        save(out, str(result))
    elif isinstance(result, str) or not sys.stdout.isatty():
        if isinstance(result, str):
            _redirect_in_utf_8()
        sys.stdout.write(str(result))
        sys.stdout.flush()
    else:
        from rich.console import Console

        Console().print(result, end="", soft_wrap=True)


def draw(panels: list[Panel], svg: Path | None, dot: Path | None) -> None:
    """Write the referrer graphs as SVG and as DOT, to whichever paths are given."""
    from snapdiff.render.graphviz import as_dot, as_svg

    for path, render in ((dot, as_dot), (svg, as_svg)):
        if path is not None:
            save(path, render(panels))


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Show progress on stderr, and yield a function that names the current step.

    Nothing shows unless the work takes a while.
    """
    steps, finished = ["Starting"], threading.Event()

    def show() -> None:
        shown, on_terminal = "", sys.stderr.isatty()
        finished.wait(_PATIENCE_S)
        while not finished.is_set():
            if (step := "(first run: compiling) " * has_compiled.is_set() + steps[-1]) != shown:
                line = f"{printable(step)} ..."
                write_aside(f"\r{line[:78]:78}" if on_terminal else f"{line}\n")
                shown = step
            finished.wait(0.1 if on_terminal else _PATIENCE_S)
        if shown and on_terminal:
            write_aside(f"\r{'':78}\r")

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield steps.append
    finally:
        finished.set()
        thread.join()
