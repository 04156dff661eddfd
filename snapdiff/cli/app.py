"""Wires the commands together, and turns expected failures into one line and exit status 2."""

from __future__ import annotations

import contextlib
import errno
import gc
import os
import sys
import traceback
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from snapdiff import __version__
from snapdiff.cli import output
from snapdiff.cli.commands import (
    attach,
    compare,
    diff,
    explore,
    probe,
    redact,
    reveal,
    run,
    schema,
    show,
    sql,
    trend,
    watch,
    why,
)
from snapdiff.errors import INTERRUPTED, INTERRUPTED_STATUS, SnapdiffError

_FAILURE_STATUS = 2


@contextlib.contextmanager
def _system_failures_explained() -> Iterator[None]:
    """Explain a failure of the system before typer sees it. It would exit with status 1, which means a leak."""
    try:
        yield
    except KeyboardInterrupt:
        output.tell(INTERRUPTED)
        sys.exit(INTERRUPTED_STATUS)
    except MemoryError:
        raise SnapdiffError("snapdiff ran out of memory. Use fewer --jobs, or a machine that has more.") from None
    except OSError as error:
        output.drop_unwritten()
        raise SnapdiffError(_explanation(error)) from None


def _explanation(error: OSError) -> str:
    is_closed_on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    if isinstance(error, BrokenPipeError) or is_closed_on_windows:
        return "The output was closed before all of it was written. Use --out FILE to keep it whole."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return output.why_unwritten(error.filename or "The output", error)
    return f"{error.filename or 'A call to the system'} failed: {error.strerror or error}. Check that, and try again."


class _Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _system_failures_explained():  # --help prints here
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _system_failures_explained():
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()


app = typer.Typer(cls=_Commands, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(diff.diff)
app.command()(show.show)
app.command()(why.why)
app.command()(explore.explore)
app.command()(sql.sql)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
app.command()(attach.attach)
app.command()(probe.probe)
app.command()(watch.watch)
app.command()(trend.trend)
app.command()(compare.compare)
app.command()(redact.redact)
app.command()(reveal.reveal)
app.command()(schema.schema)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"snapdiff {__version__}")
        raise typer.Exit


@app.callback()
def _snapdiff(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Diff heap snapshots to learn what leaks, who holds it, which line made it and how to fix it."""


def dispatch(arguments: list[str]) -> None:
    """Run one command. Always ends in SystemExit."""
    try:
        with _system_failures_explained():  # a mistake in the arguments prints here
            # Given explicitly, arguments are not expanded on Windows: the series reader does that, in time order.
            app(arguments, prog_name="snapdiff")
    except SnapdiffError as error:
        output.tell(f"error: {error}")
        sys.exit(_FAILURE_STATUS)


def main() -> None:
    output.tolerate_any_console()
    if sys.argv[1:2] in (["diff"], ["show"], ["why"]):  # not where a program is launched, which would inherit it
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a thread on each core, to spin unused
        # numba imports coverage wherever it is installed, for use only if it is running. None says that it is absent.
        sys.modules.setdefault("coverage", None)  # type: ignore[arg-type]
    try:
        dispatch(sys.argv[1:])
    except Exception:  # a bug, for which Python would exit with the status of a leak
        output.write_aside(traceback.format_exc())
        sys.exit(_FAILURE_STATUS)
    finally:
        gc.freeze()
