"""`snapdiff redact`, `snapdiff reveal` and `snapdiff schema`."""

from __future__ import annotations

import sys
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import Out
from snapdiff.errors import SnapdiffError
from snapdiff.model.units import plural

KeyFile = Annotated[
    Path | None, typer.Option("--key", metavar="FILE", help="The key; else the one in your settings folder.")
]


class Result(str, Enum):
    diff = "diff"
    show = "show"
    why = "why"
    trend = "trend"
    compare = "compare"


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
    from snapdiff.readers.files import explained, text_of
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


def schema(
    result: Annotated[Result, typer.Argument(help="The command whose output it describes.")] = Result.diff,
) -> None:
    """Print the JSON Schema of a command's --format json."""
    output.emit(
        Path(__file__).parent.parent.joinpath("schemas", f"{result.value}.json").read_text(encoding="utf-8"), None
    )
