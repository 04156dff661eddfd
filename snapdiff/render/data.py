"""Results for other programs: JSON and CSV."""

from __future__ import annotations

import csv
import io
import json

from snapdiff.model.report import Report
from snapdiff.model.serialize import SCHEMA, as_data
from snapdiff.render.escaping import csv_cell


def as_json(result: object) -> str:
    """Return a result as JSON, tagged with its schema."""
    return json.dumps({"schema": SCHEMA, **as_data(result)}, indent=2) + "\n"


def report_csv(report: Report) -> str:
    """Return one table: a row for each finding, and then the rows of the growth tables."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(
        ("table", "key", "count_before", "count_after", "count_delta", "bytes_before", "bytes_after", "bytes_delta")
    )
    for finding in report.findings:
        before, after = finding.bytes_by_snapshot[0], finding.bytes_by_snapshot[-1]
        key = f"{finding.title}: {finding.holder}" if finding.holder else finding.title
        writer.writerow(("finding", csv_cell(key), "", "", "", before, after, after - before))
    for by, rows in report.growth.items():
        for row in rows:
            counts = row.count_before, row.count_after, row.count_delta
            writer.writerow((by, csv_cell(row.key), *counts, row.bytes_before, row.bytes_after, row.bytes_delta))
    return text.getvalue()
