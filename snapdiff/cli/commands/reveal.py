"""The `reveal` command."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import KeyFile, Out
from snapdiff.errors import SnapdiffError
from snapdiff.model.units import plural


def reveal(
    report: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="A report on redacted copies, in any form; - for stdin.", show_default=False
        ),
    ],
    out: Out = None,
    key_file: KeyFile = None,
) -> None:
    """Put your own names back into a report, or into someone's answer, about redacted copies.

    Example: snapdiff reveal report.html --out mine.html
    """
    from snapdiff.readers.common.files import explained, text_of
    from snapdiff.redaction.key import Key
    from snapdiff.redaction.revealing import revealed

    output.check_destinations(out)
    key = Key.open(key_file, may_create=False)
    with explained(report):
        data = sys.stdin.buffer.read() if report == "-" else Path(report).read_bytes()
    if data.startswith(b"PK"):
        raise SnapdiffError(
            f"{report} is a snapshot, and not a report. Run snapdiff diff, and reveal what that prints."
        )
    text, unknown = revealed(text_of(data).replace("\r\n", "\n"), key.names, report)
    if unknown:
        output.warn(
            [f"{plural(unknown, 'name')} in {report} came from another key than {key.path}. Name it with --key."]
        )
    output.emit(text, out)
