"""The report that the API returns: the plain result, with ways to display and convert it."""

from __future__ import annotations

import html
from typing import Any

from snapdiff.errors import SnapdiffError
from snapdiff.model import report as model

_WIDTH = 100
_ROWS_AS_TEXT = 8
_FINDING_COLUMNS = (
    "id",
    "kind",
    "title",
    "trend",
    "holder",
    "bytes_per_interval",
    "count_per_interval",
    "bytes_per_second",
)
_ROW_COLUMNS = ("key", "count_before", "count_after", "count_delta", "bytes_before", "bytes_after", "bytes_delta")


class Report(model.Report):
    """What grew between snapshots, and whether it leaks. `print` gives it as text, and Jupyter shows it as HTML."""

    def to_html(self) -> str:
        """What `snapdiff diff --html` writes."""
        from snapdiff.render.html import report_html

        return report_html(self)

    def to_pandas(self, table: str = "type") -> Any:
        """A `pandas.DataFrame` of the growth by "type", "site" or "holder", or of the "findings" or the "bounded"."""
        if table not in (*self.growth, "findings", "bounded"):
            raise ValueError(f"table must be one of {', '.join(self.growth)}, findings or bounded, not {table!r}")
        try:
            import pandas
        except ImportError:
            raise SnapdiffError("to_pandas() needs pandas, which is not installed. Run: pip install pandas") from None
        is_growth = table in self.growth
        rows = self.growth[table] if is_growth else getattr(self, table)
        columns = _ROW_COLUMNS if is_growth else (*_FINDING_COLUMNS, "types", "sites", "advice")
        cells = [[_storable(getattr(row, column)) for column in columns] for row in rows]
        return pandas.DataFrame(cells, columns=list(columns))

    def __str__(self) -> str:
        from snapdiff.render.text.report import report_text

        return str(report_text(model.with_top(self, _ROWS_AS_TEXT), _WIDTH))

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        """Return the HTML report in an iframe, so that neither its style nor its script reaches the notebook."""
        style = "width: 100%; height: 640px; border: 0; resize: vertical"
        page = html.escape(self.to_html())
        return f'<iframe title="snapdiff report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def _storable(value: Any) -> Any:
    """Escape lone surrogates in a string, because pandas keeps text as UTF-8, which cannot hold them."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
