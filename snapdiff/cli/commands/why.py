"""The `why` command."""

from __future__ import annotations

from functools import partial
from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import AnswerFormat, AsAnswer, Dot, FileOrFolder, Out, Svg, Top
from snapdiff.errors import SnapdiffError


def why(
    file: FileOrFolder,
    name: Annotated[
        str | None,
        typer.Argument(metavar="[TYPE|PATH|FINDING]", help="A type, a path as a report prints it, or a finding's id."),
    ] = None,
    object_id: Annotated[str | None, typer.Option("--id", metavar="N", help="One object, by its id.")] = None,
    path: Annotated[str | None, typer.Option("--path", metavar="PATH", help="A path that is also a type.")] = None,
    form: AsAnswer = AnswerFormat.text,
    out: Out = None,
    svg: Svg = None,
    dot: Dot = None,
    top: Top = 10,
) -> None:
    """Say who keeps some objects alive, what they hold, and which lines made them.

    Example: snapdiff why sample_snapshots/clones/3.snapdiff Material --svg why.svg
    """
    name, object_id, path = (text and text.strip() for text in (name, object_id, path))
    if sum(bool(text) for text in (name, object_id, path)) != 1:
        raise SnapdiffError(f"Name either a type, a path, a finding or one --id to look up in {file}.")
    with output.progress() as step:
        from snapdiff.analysis.queries import subjects
        from snapdiff.analysis.queries.why import RetentionQuery
        from snapdiff.pipeline.questions import finding_in, subject_in
        from snapdiff.render import data, graphviz
        from snapdiff.render.text.queries import explanation_text

        output.check_destinations(out, svg, dot)
        if object_id:
            tree, subject = subject_in(file, partial(subjects.by_id, wanted=_number(object_id), text=object_id), step)
        elif name and subjects.names_a_finding(name):
            tree, subject = finding_in(file, name, step)
        else:
            find = subjects.by_path if path else subjects.by_name
            tree, subject = subject_in(file, partial(find, text=str(path or name)), step)
        question = RetentionQuery(tree, subject)
        answer = question.explanation(top)
    output.about_snapshot(file, tree.snapshot.about)
    output.emit(data.as_json(answer) if form == AnswerFormat.json else explanation_text(answer, output.width(out)), out)
    if svg or dot:
        output.draw([graphviz.Panel(f"What holds {subject.title}", [], question.graph())], svg, dot)


def _number(text: str) -> int:
    try:
        return int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        raise SnapdiffError(f"--id {text} is not a number. Write it like 140213 or 0x7f3a10.") from None
