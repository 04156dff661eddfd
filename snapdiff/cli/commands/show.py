"""The `show` command."""

from __future__ import annotations

from snapdiff.cli import output
from snapdiff.cli.options import AnswerFormat, AsAnswer, File, Out, Top


def show(file: File, form: AsAnswer = AnswerFormat.text, out: Out = None, top: Top = 15) -> None:
    """List what is in one snapshot, by type, allocation site and holder.

    Example: snapdiff show sample_snapshots/clones/3.snapdiff
    """
    with output.progress() as step:
        from snapdiff import readers
        from snapdiff.analysis.queries import contents
        from snapdiff.render import data
        from snapdiff.render.text.queries import contents_text

        output.check_destinations(out)
        step(f"Analysing {file}")
        answer = contents(readers.read(file), top)
    output.warn(answer.warnings)
    output.emit(data.as_json(answer) if form == AnswerFormat.json else contents_text(answer, output.width(out)), out)
