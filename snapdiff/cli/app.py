"""Wires the commands together, and turns expected failures into one line and exit status 2."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from snapdiff import __version__
from snapdiff.cli import diff, lookup, output, run
from snapdiff.errors import SnapdiffError

_BAD_INPUT_STATUS = 2

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(diff.diff)
app.command()(lookup.show)
app.command()(lookup.why)
app.command(context_settings={"allow_interspersed_args": False})(run.run)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"snapdiff {__version__}")
        raise typer.Exit


@app.callback()
def _snapdiff(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Diff heap snapshots to learn what leaks, who holds it, which line made it and how to fix it."""


def main(arguments: list[str] | None = None) -> None:
    output.tolerate_any_console()
    try:
        # Wildcards are expanded by the series reader, in time order; and those after `run --` are the program's.
        app(sys.argv[1:] if arguments is None else arguments, prog_name="snapdiff")
    except SnapdiffError as error:
        output.tell(f"error: {error}")
        sys.exit(_BAD_INPUT_STATUS)
