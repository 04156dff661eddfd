"""The `schema` command."""

from __future__ import annotations

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.package_layout import PACKAGE_FOLDER


class Result(str, Enum):
    diff = "diff"
    show = "show"
    why = "why"
    sql = "sql"
    trend = "trend"
    compare = "compare"


def schema(
    result: Annotated[Result, typer.Argument(help="The command whose output it describes.")] = Result.diff,
) -> None:
    """Print the JSON Schema of a command's --format json."""
    output.emit(Path(PACKAGE_FOLDER, "schemas", f"{result.value}.json").read_text(encoding="utf-8"), None)
