"""The `show` command."""

from __future__ import annotations

from snapdiff.cli import output
from snapdiff.cli.options import AnswerFormat, AsAnswer, FileOrFolder, Out, Top


def show(file: FileOrFolder, form: AsAnswer = AnswerFormat.text, out: Out = None, top: Top = 15) -> None:
    """List what keeps the most memory alive in one snapshot, what is wasted, and the totals by type and line.

    Example: snapdiff show sample_snapshots/clones/3.snapdiff
    """
    with output.progress() as step:
        from snapdiff.analysis.queries.contents import contents
        from snapdiff.pipeline.questions import series_in
        from snapdiff.render import data
        from snapdiff.render.text.queries import contents_text

        output.check_destinations(out)
        last = series_in(file)[0][-1]
        step(f"Analysing {last.about.source}")
        answer = contents(last.load(), top)
    output.warn(answer.warnings)
    output.emit(data.as_json(answer) if form == AnswerFormat.json else contents_text(answer, output.width(out)), out)
