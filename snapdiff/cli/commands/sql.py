"""The `sql` command."""

from __future__ import annotations

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import FileOrFolder
from snapdiff.errors import SnapdiffError


class RowFormat(str, Enum):
    text = "text"
    json = "json"
    csv = "csv"
    parquet = "parquet"


def sql(
    file: FileOrFolder,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="A query in DuckDB's SQL.", show_default=False)],
    form: Annotated[
        RowFormat | None, typer.Option("--format", help="The form of the rows; else by the name of --out, or text.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the rows here instead of to stdout.")] = None,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="Rows to show as text; 0 for all.")] = 100,
) -> None:
    """Query one snapshot in SQL: objects (id, type, bytes, retained_bytes, holder, site), refs (source, target, label).

    Example: snapdiff sql sample_snapshots/clones "SELECT type, sum(bytes) FROM objects GROUP BY 1 ORDER BY 2 DESC"
    """
    form = form or RowFormat.__members__.get(out.suffix[1:].lower() if out else "", RowFormat.text)
    if form == RowFormat.parquet and out is None:
        raise SnapdiffError("Parquet is not text, so it needs a file. Name one with --out.")
    from snapdiff.analysis.queries.sql import check_syntax, database, run_query
    from snapdiff.model.query_results import QueryResult
    from snapdiff.pipeline.questions import series_in
    from snapdiff.render import rows as render

    with database() as connection, output.progress() as step:
        output.check_destinations(out)
        check_syntax(connection, query)
        last = series_in(file)[0][-1]
        step(f"Analysing {last.about.source}")
        relation = run_query(connection, snapshot := last.load(), query)
        step("Running the query")
        result, most = QueryResult([], []), top if form == RowFormat.text else 0
        if relation is not None and form == RowFormat.parquet:
            relation.write_parquet(str(out))
        elif relation is not None:
            found = (relation.limit(most + 1) if most else relation).fetchall()
            result = QueryResult(relation.columns, [list(map(render.plain, row)) for row in found])
    output.about_snapshot(file, snapshot.about)
    if form == RowFormat.text:
        output.emit(render.rows_text(result, most), out)
    elif form != RowFormat.parquet:
        output.emit(render.rows_json(result) if form == RowFormat.json else render.rows_csv(result), out)
    elif relation is None:
        raise SnapdiffError(f"{out} was not written, because that statement returns no rows. Use a SELECT.")
    else:
        output.tell(f"Wrote {out}")
