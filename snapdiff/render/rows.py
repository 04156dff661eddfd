"""The rows that `sql` returns, as text, JSON or CSV."""

from __future__ import annotations

import csv
import io
import json
import math
from decimal import Decimal
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from snapdiff.model.query_results import QueryResult
from snapdiff.model.serialize import SCHEMA
from snapdiff.render.escaping import csv_cell, printable

_WIDEST_PADDED = 60


def plain(value: Any) -> Any:
    """Return a value of any SQL type as one that JSON has."""
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list | tuple) else str(value)


def rows_json(result: QueryResult) -> str:
    """Return the result as JSON, with each row on one line."""
    rows = ",".join(f"\n    {json.dumps(row)}" for row in result.rows)
    return f'{{\n  "schema": {SCHEMA},\n  "columns": {json.dumps(result.columns)},\n  "rows": [{rows}\n  ]\n}}\n'


def rows_csv(result: QueryResult) -> str:
    text = io.StringIO()
    cells = (
        [csv_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in (result.columns, *result.rows)
    )
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def rows_text(result: QueryResult, most: int) -> Text:
    """Return a table of the first `most` rows, or of all for 0. Nothing is wrapped, so a path can be copied."""
    text, rows = Text(), result.rows[: most or None]
    if not result.columns:
        return text
    lines = [[printable("NULL" if cell is None else str(cell)) for cell in row] for row in (result.columns, *rows)]
    widths = [min(max(map(cell_len, column)), _WIDEST_PADDED) for column in zip(*lines, strict=True)]
    are_numbers = [any(isinstance(row[at], int | float) for row in rows) for at in range(len(widths))]
    for line in lines:
        padding = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (
            pad + cell if right else cell + pad for cell, pad, right in zip(line, padding, are_numbers, strict=True)
        )
        text.append("  ".join(cells).rstrip() + "\n", "bold" if line is lines[0] else "")
    if len(rows) < len(result.rows):
        text.append("There are more rows. --top 0 shows all.\n", "dim")
    return text if rows else text.append("No rows.\n", "dim")
