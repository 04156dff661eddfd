"""The `redact` command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import KeyFile
from snapdiff.model.units import plural


def redact(
    file: Annotated[str, typer.Argument(metavar="FILE | DIR", help="A snapshot, or a series.", show_default=False)],
    out: Annotated[
        Path, typer.Option(metavar="FILE | DIR", help="The copy; for a series, a folder.", show_default=False)
    ],
    private: Annotated[
        list[str] | None, typer.Option(metavar="PACKAGE", help="An installed package that is yours. May be repeated.")
    ] = None,
    key_file: KeyFile = None,
) -> None:
    """Write a copy that is safe to share: your own names are replaced, and it gives the same findings.

    Example: snapdiff redact snapshots --out shared
    """
    with output.progress() as step:
        from snapdiff.redaction.copying import write_copies
        from snapdiff.redaction.key import Key

        key = Key.open(key_file, may_create=True)
        outcome = write_copies(file, out, key, private or (), step)
    if key.is_new:
        output.tell(f"Made the key {key.path}. Keep it to yourself, and keep it: it turns reports back.")
    output.warn(outcome.warnings)
    output.tell(f"Wrote {plural(outcome.files, 'redacted snapshot')} to {out}")
    if outcome.kept_packages:
        output.tell(f"These stay as library names; if one is yours, add --private: {', '.join(outcome.kept_packages)}")
