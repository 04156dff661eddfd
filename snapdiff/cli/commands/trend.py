"""The `trend` command."""

from __future__ import annotations

import os
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import AnswerFormat, AsAnswer, Chart, FailOnLeak, Out, size_bytes
from snapdiff.cli.presenting import LEAK_STATUS
from snapdiff.errors import SnapdiffError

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
    fail_on_leak: FailOnLeak = False,
) -> None:
    """Say whether memory leaks, how fast, and when it will run out, from a timeline or a log.

    Example: snapdiff trend memory.csv --limit 16GB --svg memory.svg
    """
    from snapdiff.config import find_config
    from snapdiff.pipeline.forecast import forecast_with_snapshots
    from snapdiff.readers.memory_logs import read_timeline
    from snapdiff.readers.memory_logs.amounts import unit_bytes
    from snapdiff.readers.memory_logs.hints import Hints

    if unit and not unit_bytes(unit):
        raise SnapdiffError(f"--unit {unit} is not a unit of memory. Use B, kB, MB, GB, KiB, MiB or GiB.")
    output.check_destinations(out, svg)
    if os.path.exists(file) and any(path and path.exists() and path.samefile(file) for path in (out, svg)):
        raise SnapdiffError(f"{file} is the log, and would be overwritten. Choose another name for the output.")
    timeline = read_timeline(file, Hints(column, unit, dates and dates.value, decimal and decimal.value))
    forecast = forecast_with_snapshots(timeline, size_bytes(limit) if limit else None, find_config)
    _present(forecast, form, out, svg)
    if fail_on_leak and forecast.verdict != "no-leak":
        raise typer.Exit(LEAK_STATUS)


def _present(forecast: Forecast, form: AnswerFormat, out: Path | None, svg: Path | None) -> None:
    from snapdiff.render.charts import forecast_chart
    from snapdiff.render.data import as_json
    from snapdiff.render.text.forecast import forecast_text

    output.warn(forecast.warnings)
    output.emit(as_json(forecast) if form == AnswerFormat.json else forecast_text(forecast, output.width(out)), out)
    if svg:
        output.save(svg, forecast_chart(forecast))
