"""The `compare` command."""

from __future__ import annotations

from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import AnswerFormat, AsAnswer, ConfigFile, Out
from snapdiff.cli.presenting import LEAK_STATUS


def compare(
    before: Annotated[str, typer.Argument(metavar="BEFORE_DIR", help="A run before the fix.", show_default=False)],
    after: Annotated[str, typer.Argument(metavar="AFTER_DIR", help="A run after it.", show_default=False)],
    form: AsAnswer = AnswerFormat.text,
    out: Out = None,
    fail_on_leak: Annotated[
        bool, typer.Option("--fail-on-leak", help="Exit with status 1 if a leak remains, is new, or may remain.")
    ] = False,
    config_file: ConfigFile = None,
) -> None:
    """Say whether a fix worked: which leaks are gone, which remain, and which are new.

    Example: snapdiff compare before after
    """
    with output.progress() as step:
        from snapdiff.analysis import compare
        from snapdiff.config import find_config
        from snapdiff.pipeline.diff import Options, diff_named, thresholds_of
        from snapdiff.render.data import as_json
        from snapdiff.render.text.comparison import comparison_text

        output.check_destinations(out)
        config = find_config(config_file)
        options = Options(thresholds_of(config), top=1, is_cached=True, config=config, accepts_one=True)
        earlier, later = (diff_named([folder], options, step) for folder in (before, after))
        result = compare.compare((before, after), earlier, later, options.thresholds)
    output.warn(result.warnings)
    output.emit(as_json(result) if form == AnswerFormat.json else comparison_text(result, output.width(out)), out)
    if fail_on_leak and result._fails:
        raise typer.Exit(LEAK_STATUS)
