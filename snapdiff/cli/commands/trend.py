"""The `trend` command."""

from __future__ import annotations

import dataclasses
import os
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import AnswerFormat, AsAnswer, Chart, FailOnLeak, Out, TrainerProgress, size_bytes
from snapdiff.cli.presenting import LEAK_STATUS
from snapdiff.errors import SnapdiffError
from snapdiff.model.units import unit_bytes

if TYPE_CHECKING:
    from snapdiff.model.timeline import Forecast


class Dates(str, Enum):
    dmy = "dmy"
    mdy = "mdy"


class Decimal(str, Enum):
    point = "point"
    comma = "comma"


def trend(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A timeline, or any log of memory.", show_default=False)],
    form: AsAnswer = AnswerFormat.text,
    out: Out = None,
    svg: Chart = None,
    limit: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The memory at which it dies, such as 16GB.")
    ] = None,
    column: Annotated[str | None, typer.Option(metavar="NAME", help="The column to judge.")] = None,
    unit: Annotated[
        str | None, typer.Option("--unit", metavar="UNIT", help="The unit of bare numbers, such as MB.")
    ] = None,
    dates: Annotated[Dates | None, typer.Option(help="Whether the day or the month comes first.")] = None,
    decimal: Annotated[Decimal | None, typer.Option(help="The mark before decimals.")] = None,
    progress: TrainerProgress = None,
    fail_on_leak: FailOnLeak = False,
) -> None:
    """Say whether memory leaks, how fast, and when it will run out, from a timeline or a log.

    Example: snapdiff trend memory.csv --limit 16GB --svg memory.svg
    """
    from snapdiff.config import find_config
    from snapdiff.pipeline.forecast import forecast_with_snapshots
    from snapdiff.pipeline.logs import read_timeline
    from snapdiff.pipeline.progress import NO_OVERLAP, own_progress
    from snapdiff.readers.memory_logs.log import Hints
    from snapdiff.readers.progress import read_progress

    if unit and not unit_bytes(unit):
        raise SnapdiffError(f"--unit {unit} is not a unit of memory. Use B, kB, MB, GB, KiB, MiB or GiB.")
    output.check_destinations(out, svg)
    for log in filter(os.path.exists, (file, progress or "")):
        if any(path and path.exists() and path.samefile(log) for path in (out, svg)):
            raise SnapdiffError(f"{log} is the log, and would be overwritten. Choose another name for the output.")
    hints = Hints(unit, dates and dates.value, decimal and decimal.value)
    try:
        timeline = read_timeline(file, hints, column)
    except SnapdiffError:
        _refuse_if_no_log(file)
        raise
    limit_bytes = size_bytes(limit) if limit else None
    steps = read_progress(progress, hints._replace(unit=None)) if progress else own_progress(timeline)
    forecast = forecast_with_snapshots(timeline, limit_bytes, find_config, steps)
    if progress and not forecast.slowdown:
        forecast = dataclasses.replace(forecast, warnings=[*forecast.warnings, NO_OVERLAP.format(progress)])
    _present(forecast, form, out, svg)
    if fail_on_leak and forecast.verdict != "no-leak":
        raise typer.Exit(LEAK_STATUS)


def _refuse_if_no_log(file: str) -> None:
    """Say what the file is, if it is a snapshot or a profile. Advice on how to write a log would not help then."""
    from snapdiff.readers import reader_of, why_unsupported

    if os.path.isfile(file):
        if reader_of(file):
            raise SnapdiffError(f"{file} is a snapshot, and trend reads logs. Compare snapshots with snapdiff diff.")
        if message := why_unsupported(file):
            raise SnapdiffError(message)


def _present(forecast: Forecast, form: AnswerFormat, out: Path | None, svg: Path | None) -> None:
    from snapdiff.render import phrases
    from snapdiff.render.charts import forecast_chart
    from snapdiff.render.data import as_json
    from snapdiff.render.progress_chart import progress_chart
    from snapdiff.render.text.forecast import forecast_text

    output.warn(forecast.warnings)
    output.emit(as_json(forecast) if form == AnswerFormat.json else forecast_text(forecast, output.width(out)), out)
    if svg and forecast.slowdown:
        title = f"{phrases.VERDICTS[forecast.verdict]}: {phrases.shape(forecast)}"
        output.save(svg, progress_chart(forecast.slowdown, title=title))
    elif svg:
        output.save(svg, forecast_chart(forecast))
