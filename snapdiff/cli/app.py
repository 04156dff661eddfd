"""Wires the commands together, and turns expected failures into one line and exit status 2."""

from __future__ import annotations

import gc
import sys
from typing import Annotated

import typer

from snapdiff import __version__
from snapdiff.cli import output
from snapdiff.cli.commands import attach, compare, diff, probe, redact, reveal, run, schema, show, trend, watch, why
from snapdiff.errors import SnapdiffError

_BAD_INPUT_STATUS = 2
_COLLECT_AFTER_OBJECTS = 500_000

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(diff.diff)
app.command()(show.show)
app.command()(why.why)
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
        # Given explicitly, arguments are not expanded on Windows: the series reader does that, in time order.
        app(arguments, prog_name="snapdiff")
    except SnapdiffError as error:
        output.tell(f"error: {error}")
        sys.exit(_BAD_INPUT_STATUS)


def main() -> None:
    output.tolerate_any_console()
    # Loading numba makes many objects and no garbage, and collecting among them took a sixth of a small diff.
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    try:
        dispatch(sys.argv[1:])
    finally:
        gc.freeze()
