"""The `explore` command."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import FileOrFolder
from snapdiff.errors import SnapdiffError


def explore(
    file: FileOrFolder,
    source: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Where the source is; else here. May be repeated.")
    ] = None,
) -> None:
    """Browse a snapshot in the terminal: by retained size, by growth, and from any object to what holds it.

    Example: snapdiff explore sample_snapshots/clones --source sample_snapshots/clones
    """
    with output.progress() as step:
        from snapdiff import readers
        from snapdiff.pipeline.questions import browser_of, series_in

        series = series_in(file)[0]
        readers.reader_of(series[-1].about.source)  # a missing file is the first thing to say
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise SnapdiffError(f"Exploring {file} needs a terminal. Connect with ssh -t, or use snapdiff show.")
        from snapdiff.cli.explorer import Explorer
        from snapdiff.render.sources import Sources

        browser = browser_of(series, step)
    output.about_snapshot(file, browser.snapshot.about)
    Explorer(browser, Sources(source or [Path.cwd()])).run()
