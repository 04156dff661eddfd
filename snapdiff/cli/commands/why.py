"""The `why` command."""

from __future__ import annotations

from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import AnswerFormat, AsAnswer, Dot, File, Out, Svg, Top
from snapdiff.errors import SnapdiffError


def why(
    file: File,
    type_name: Annotated[
        str | None, typer.Argument(metavar="[TYPE]", help="A type's name, with or without its module.")
    ] = None,
    object_id: Annotated[str | None, typer.Option("--id", metavar="N", help="One object, by its id.")] = None,
    form: AsAnswer = AnswerFormat.text,
    out: Out = None,
    svg: Svg = None,
    dot: Dot = None,
    top: Top = 10,
) -> None:
    """Say who keeps the objects of a type, or one object, alive, and how much they retain.

    Example: snapdiff why sample_snapshots/clones/3.snapdiff Material --svg why.svg
    """
    if (type_name is None) == (object_id is None):
        raise SnapdiffError(f"Name either a type or one --id to look up in {file}.")
    with output.progress() as step:
        from snapdiff import readers
        from snapdiff.analysis import queries
        from snapdiff.render import data, graphviz
        from snapdiff.render.text.queries import explanation_text

        output.check_destinations(out, svg, dot)
        step(f"Analysing {file}")
        snapshot = readers.read(file)
        if type_name is None:
            subject, objects = f"Object {object_id}", queries.object_with_id(snapshot, _number(str(object_id)))
        else:
            subject, objects = type_name, queries.objects_of_type(snapshot, type_name)
        question = queries.RetentionQuery(snapshot, objects)
        answer = question.explanation(subject, top)
    output.warn(f"{file} {warning}" for warning in snapshot.about.warnings)
    output.emit(data.as_json(answer) if form == AnswerFormat.json else explanation_text(answer, output.width(out)), out)
    if svg or dot:
        output.draw([graphviz.Panel(f"What holds {subject}", [], question.graph())], svg, dot)


def _number(text: str) -> int:
    try:
        return int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        raise SnapdiffError(f"--id {text} is not a number. Write it like 140213 or 0x7f3a10.") from None
